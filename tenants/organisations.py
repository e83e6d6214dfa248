from collections.abc import Iterable

from tenants.audit.trail import audit
from tenants.domain_names import clean_own_domain
from tenants.models import Domain, Organisation
from tenants.scope import scope


def ensure_organisation(slug: str, name: str | None = None) -> Organisation:
    organisation = Organisation.objects.filter(slug=slug).first()
    if organisation is None:
        organisation = Organisation(slug=slug, name=name or slug)
        organisation.full_clean()
        organisation.save()
        with scope(organisation):
            audit("organisation.added", target=slug)
    return organisation


def add_own_domains(typed_names: Iterable[str]) -> None:
    for typed in typed_names:
        domain, added = Domain.objects.get_or_create(name=clean_own_domain(typed))
        if added:
            audit("domain.added", target=domain.name)
