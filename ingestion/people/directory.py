from typing import Any

from django.db import transaction

from ingestion.people.models import Person


@transaction.atomic
def save_people(people: list[dict[str, Any]]) -> int:
    """Add or update by address, and return how many are new. Fields not given stay as they are."""
    before = Person.objects.count()
    given = sorted({name for person in people for name in person} - {"email"})
    Person.objects.bulk_create(
        [Person(**person) for person in people],
        batch_size=2_000,
        update_conflicts=bool(given),
        ignore_conflicts=not given,
        unique_fields=["organisation", "email"],
        update_fields=given,
    )
    return Person.objects.count() - before


def departments() -> list[str]:
    named = Person.objects.exclude(department="").order_by("department")
    return list(named.values_list("department", flat=True).distinct())


def addresses_in(department: str) -> list[str]:
    staff = Person.objects.filter(department__iexact=department).values_list("email", "aliases")
    return [address for email, aliases in staff for address in (email, *aliases)]
