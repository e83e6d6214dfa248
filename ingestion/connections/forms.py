import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import Q
from django.utils import timezone

from ingestion.connections.models import THE_BEGINNING, Connection, Source
from ingestion.people.models import Person
from ingestion.providers.values import addresses_in

HISTORY: dict[str, tuple[str, int | None]] = {
    "30": ("30 days", 30),
    "90": ("90 days", 90),
    "365": ("A year", 365),
    "1095": ("Three years", 1095),
    "all": ("Everything", None),
}
LIKELY_VIP = r"\y(chief|ceo|cfo|coo|cto|ciso|president|founder|owner|managing director|chair\w*)\y"
LIKELY_FINANCE = r"\y(financ\w*|accounts|accounting|accountant|payroll|treasur\w*|controller|cfo)\y"
MOST_SUGGESTIONS = 300


class MailboxesForm(forms.Form):
    only = forms.CharField(
        label="Only these mailboxes",
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text="For a pilot. Empty means everyone, also those who join later.",
    )
    excluded = forms.CharField(
        label="Never these",
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text="Their mail and rules are not read. They still appear in the logs.",
    )
    history = forms.ChoiceField(
        choices=[(key, label) for key, (label, _) in HISTORY.items()], required=False
    )

    def __init__(self, data: Any, connection: Connection) -> None:
        mailboxes = connection.sources.filter(kind=Source.Kind.MAILBOX).order_by("-unavailable")
        names = dict(mailboxes.values_list("key", "name"))
        initial = {
            field: "\n".join(names[key] for key in getattr(connection, field) if key in names)
            for field in ("only", "excluded")
        }
        if connection.state == Connection.State.DRAFT:
            initial["history"] = "365"
        super().__init__(data, initial=initial, label_suffix="")
        self._keys = {name: key for key, name in names.items()}

    def clean_only(self) -> list[str]:
        return self._mailboxes_in("only")

    def clean_excluded(self) -> list[str]:
        return self._mailboxes_in("excluded")

    def since(self) -> datetime | None:
        if not self.cleaned_data["history"]:
            return None
        days = HISTORY[self.cleaned_data["history"]][1]
        return timezone.now() - timedelta(days) if days else THE_BEGINNING

    def _mailboxes_in(self, field: str) -> list[str]:
        entries = filter(str.strip, re.split(r"[\n;]", self.cleaned_data[field]))
        typed = [each for entry in entries for each in addresses_in(entry) or [entry.strip()]]
        if unknown := [each for each in typed if each not in self._keys]:
            raise forms.ValidationError(
                f"Not the main address of anyone in the directory: {', '.join(unknown[:10])}."
            )
        return sorted({self._keys[each] for each in typed})


class PeopleForm(forms.Form):
    gateway = forms.RegexField(
        r"^[\w.-]+$",
        label="Gateway",
        max_length=253,
        required=False,
        error_messages={"invalid": "Give one host name, such as relay.example.com."},
    )

    def __init__(self, data: Any, connection: Connection) -> None:
        super().__init__(data, initial={"gateway": connection.gateway}, label_suffix="")
        is_finance = Q(title__iregex=LIKELY_FINANCE) | Q(department__iregex=LIKELY_FINANCE)
        likely = {"vip": Q(title__iregex=LIKELY_VIP), "finance": is_finance}
        marked = Q(vip=True) | Q(finance=True) | likely["vip"] | likely["finance"]
        self.people = list(Person.objects.filter(marked).order_by("name")[:MOST_SUGGESTIONS])
        for mark, condition in likely.items():
            unreviewed = Person.objects.filter(condition).exclude(edited_fields__contains=[mark])
            suggested = set(unreviewed.values_list("pk", flat=True))
            for person in self.people:
                self.fields[f"{mark}_{person.pk}"] = forms.BooleanField(
                    required=False,
                    initial=getattr(person, mark) or person.pk in suggested,
                    widget=forms.CheckboxInput({"aria-label": f"{person}: {mark}"}),
                )

    def rows(self) -> list[tuple[Person, forms.BoundField, forms.BoundField]]:
        return [(each, self[f"vip_{each.pk}"], self[f"finance_{each.pk}"]) for each in self.people]

    def save_marks(self) -> None:
        for person, vip, finance in self.rows():
            person.vip, person.finance = (
                self.cleaned_data[vip.name],
                self.cleaned_data[finance.name],
            )
            person.edited_fields = sorted({*person.edited_fields, "vip", "finance"})
        Person.objects.bulk_update(self.people, ["vip", "finance", "edited_fields"])


class BackfillForm(forms.Form):
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))
    mailbox = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "All"}))

    def span(self) -> tuple[datetime, datetime]:
        since, until = self.cleaned_data["since"], self.cleaned_data["until"] or date.max
        start = max(datetime.combine(since, time.min, UTC), THE_BEGINNING)
        return start, datetime.combine(until, time.max, UTC)
