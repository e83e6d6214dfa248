"""The search's filters, and the SQL condition for each. Typed text is only ever a parameter."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from django import forms

from analytics.console.pages import DIRECTIONS
from analytics.console.periods import PERIODS
from core.domains import to_ascii
from ingestion.people.directory import addresses_in, departments

ANY = [("", "Any")]
VERDICTS = ANY + [
    (each, each.capitalize()) for each in ("pass", "fail", "none", "other", "unknown")
]

_WHOLE_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+\.\w{2,}")
_NAME_AND_ADDRESS = re.compile(r".*<(\S+@\S+)>")
_TERMS = re.compile(r'"([^"]+)"|(\S+)')
_SHA256 = re.compile(r"[0-9a-f]{64}")
_CURSOR = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+)_([0-9a-f]{32})")


def _text(placeholder: str, label: str | None = None) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off"})
    return forms.CharField(label=label, max_length=300, required=False, widget=widget)


def _date(label: str) -> forms.DateField:
    return forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}))


def _choice(choices: list[tuple[str, str]], label: str | None = None) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=choices, required=False)


class SearchForm(forms.Form):
    sender = _text("Address or name")
    domain = _text("example.com", "Sender's domain")
    recipient = _text("Address or mailbox")
    department = forms.CharField(label="To department", required=False, widget=forms.Select)
    subject = _text("Words in the subject")
    direction = _choice(ANY + list(DIRECTIONS.items()))
    period = _choice([("", "All time")] + [(k, f"Last {v[0]}") for k, v in PERIODS.items()])
    since = _date("From date")
    until = _date("To date")
    attachment = _text("Name or SHA-256")
    has_attachment = _choice([*ANY, ("yes", "With"), ("no", "Without")], "Attachments")
    authenticated = _choice([*ANY, ("yes", "Yes"), ("no", "No"), ("unknown", "Unknown")])
    spf = _choice(VERDICTS, "SPF")
    dkim = _choice(VERDICTS, "DKIM")
    dmarc = _choice(VERDICTS, "DMARC")
    before = forms.CharField(required=False, widget=forms.HiddenInput)

    MORE = (
        "since",
        "until",
        "attachment",
        "has_attachment",
        "authenticated",
        "spf",
        "dkim",
        "dmarc",
    )

    def __init__(self, data: dict[str, str]) -> None:
        known = departments()
        typed = data.get("department", "")
        data["department"] = next((each for each in known if each.lower() == typed.lower()), typed)
        super().__init__(data, label_suffix="")
        self._departments = known
        self.fields["department"].widget.choices = ANY + [(each, each) for each in known]

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.MORE]

    def more_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.MORE]

    def uses_more_fields(self) -> bool:
        return any(self.data.get(name) for name in self.MORE)

    def clean_department(self) -> str:
        department: str = self.cleaned_data["department"]
        if department and department not in self._departments:
            raise forms.ValidationError(f"Nobody is in a department named “{department}”.")
        return department

    def clean_before(self) -> tuple[datetime, str] | None:
        if not self.cleaned_data["before"]:
            return None
        with suppress(ValueError):
            if found := _CURSOR.fullmatch(self.cleaned_data["before"]):
                return datetime.fromisoformat(found[1]).replace(tzinfo=UTC), found[2]
        raise forms.ValidationError("This link to a later page is damaged. Search again.")

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since > until:
            self.add_error("until", "This is before the first date.")
        if since or until:
            self.data["period"] = self.cleaned_data["period"] = ""  # type: ignore[index]

    def condition(self, since: date | None) -> tuple[str, dict[str, Any]]:
        """`since` stands in for the period, whose start depends on the data."""
        values = {**self.cleaned_data, "since": since}
        for name in ("sender", "recipient", "subject", "attachment"):
            values[name] = values[name].lower()
        for name in ("sender", "recipient"):
            if pasted := _NAME_AND_ADDRESS.fullmatch(values[name]):
                values[name] = pasted[1]
        values["domain"] = _domain_in(values["domain"])
        terms = [phrase or word for phrase, word in _TERMS.findall(values["subject"])]
        values |= {f"term_{number}": term for number, term in enumerate(terms)}
        values["staff"] = addresses_in(values["department"]) if values["department"] else []
        conditions = {
            "sender": _sender(values["sender"]),
            "domain": "from_domain = $domain OR ends_with(from_domain, '.' || $domain)",
            "recipient": _recipient(values["recipient"]),
            "department": _department("received_at >= $since" if since else "true"),
            "subject": " AND ".join(
                f"contains(lower(subject), $term_{number})" for number in range(len(terms))
            ),
            "direction": "direction = $direction",
            "since": "received_at >= $since",
            "until": "received_at < $until + INTERVAL 1 DAY",
            "attachment": _attachment(values["attachment"]),
            "has_attachment": "(len(attachment_names) > 0) = ($has_attachment = 'yes')",
            "authenticated": {"yes": "authenticated", "no": "NOT authenticated"}.get(
                values["authenticated"], "authenticated IS NULL"
            ),
            **{method: _verdict(method, values[method]) for method in ("spf", "dkim", "dmarc")},
        }
        chosen = [f"({sql})" for name, sql in conditions.items() if values[name]]
        return " AND ".join(chosen) or "true", values


def _domain_in(typed: str) -> str:
    """Also from a pasted address or link, defanged or not."""
    host = typed.replace("[.]", ".").rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    return to_ascii(host.strip("*.> ").removeprefix("www.")) or typed


def _sender(typed: str) -> str:
    if _WHOLE_ADDRESS.fullmatch(typed):
        return "from_address = $sender"
    return "contains(from_address, $sender) OR contains(lower(from_name), $sender)"


def _recipient(typed: str) -> str:
    if _WHOLE_ADDRESS.fullmatch(typed):
        return "$recipient IN recipient_addresses OR (mailbox = $recipient AND NOT in_sent)"
    return (
        "list_bool_or([contains(a, $recipient) FOR a IN recipient_addresses]) "
        "OR (contains(lower(mailbox), $recipient) AND NOT in_sent)"
    )


def _department(dates: str) -> str:
    """A join, because `list_has_any` hashes the whole department again for every row."""
    return f"""
        mailbox IN (SELECT unnest($staff)) OR id_hash IN (
            SELECT id_hash
            FROM (SELECT id_hash, unnest(recipient_addresses) AS address FROM emails WHERE {dates})
            WHERE address IN (SELECT unnest($staff))
        )
    """


def _attachment(typed: str) -> str:
    if _SHA256.fullmatch(typed):
        return "list_contains([a.sha256 FOR a IN attachments], $attachment)"
    return "list_bool_or([contains(lower(name), $attachment) FOR name IN attachment_names])"


def _verdict(method: str, chosen: str) -> str:
    return {
        "unknown": f"{method} IS NULL",
        "fail": f"{method} IN ('fail', 'softfail')",
        "other": f"{method} NOT IN ('pass', 'fail', 'softfail', 'none')",
    }.get(chosen, f"{method} = ${method}")
