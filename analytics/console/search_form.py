"""The mail search's filters, and the SQL condition for each."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from django import forms

from analytics.console import mentions
from analytics.console.filter_form import (
    ANY,
    PERIOD_CHOICES,
    WHOLE_ADDRESS,
    FilterForm,
    IndicatorField,
    address_in,
    all_given,
    choice_field,
    hidden_choice,
    holds_words,
    indicator_from,
    text_field,
)
from analytics.console.indicators import (
    LINK_CHARACTERS,
    SHA256,
    Indicator,
    Kind,
    as_link,
    recognise,
    refang,
)
from analytics.console.pages import DIRECTIONS
from core.domains import to_ascii
from ingestion.people.directory import addresses_in, departments

VERDICTS = ANY + [
    (each, each.capitalize()) for each in ("pass", "fail", "none", "other", "unknown")
]
VIEWS = {"": "Messages", "attachments": "Attachments", "links": "Links"}

# A join, because `list_has_any` hashes the whole department again for every row. Reading a page
# of the results moves `page_start` up.
DEPARTMENT = """
    mailbox IN (SELECT unnest($staff)) OR id_hash IN (
        SELECT id_hash FROM (
            SELECT id_hash, unnest(recipient_addresses) AS address FROM emails
            WHERE received_at >= $page_start
        )
        WHERE address IN (SELECT unnest($staff))
    )
"""


class SearchForm(FilterForm):
    sender = text_field("Address or name")
    domain = text_field("example.com", "Sender's domain")
    recipient = text_field("Address or mailbox")
    department = forms.CharField(label="To department", required=False, widget=forms.Select)
    subject = text_field("Words in the subject")
    direction = choice_field(ANY + list(DIRECTIONS.items()))
    period = choice_field(PERIOD_CHOICES)
    attachment = text_field("Name or SHA-256")
    has_attachment = choice_field([*ANY, ("yes", "With"), ("no", "Without")], "Attachments")
    link = text_field("URL or domain", longest=2 * LINK_CHARACTERS)
    message_id = text_field("<id@example.com>", "Message-ID", longest=LINK_CHARACTERS)
    mailbox = text_field("Where the copy is")
    ip = text_field("203.0.113.9", "Sending IP")
    authenticated = choice_field([*ANY, ("yes", "Yes"), ("no", "No"), ("unknown", "Unknown")])
    spf = choice_field(VERDICTS, "SPF")
    dkim = choice_field(VERDICTS, "DKIM")
    dmarc = choice_field(VERDICTS, "DMARC")
    account = forms.RegexField(
        r"\A[0-9a-f]{32}\Z",
        required=False,
        widget=forms.HiddenInput,
        error_messages={"invalid": "A bank account's number goes into its own box, not a link."},
    )
    about = IndicatorField(required=False)
    role = hidden_choice(mentions.ROLES)
    view = hidden_choice(VIEWS)

    MAIN = ("sender", "domain", "recipient", "department", "subject", "direction", "period")
    MORE = (
        *("since", "until", "attachment", "has_attachment"),
        *("link", "message_id", "mailbox", "ip"),
        *("authenticated", "spf", "dkim", "dmarc"),
    )

    def __init__(self, data: Mapping[str, Any]) -> None:
        super().__init__(data)
        known, typed = departments(), self.typed["department"]
        self.typed["department"] = next((d for d in known if d.lower() == typed.lower()), typed)
        self._departments = known
        self.fields["department"].widget.choices = ANY + [(each, each) for each in known]

    def clean_department(self) -> str:
        department: str = self.cleaned_data["department"]
        if department and department not in self._departments:
            raise forms.ValidationError(f"Nobody is in a department named “{department}”.")
        return department

    def clean_ip(self) -> str:
        typed: str = self.cleaned_data["ip"]
        return typed and indicator_from(Kind.IP, typed).value

    def clean_link(self) -> Indicator | None:
        if not (typed := refang(self.cleaned_data["link"]).strip('"<>')):
            return None
        found = recognise(typed)
        if found is None and "://" in typed and (link := as_link(typed)):
            found = Indicator(Kind.LINK, link["url"])
        if found is None or found.kind in (Kind.ADDRESS, Kind.FILE):
            raise forms.ValidationError("Give a URL or a whole domain, such as example.com.")
        if found.kind is Kind.IP:
            return Indicator(Kind.DOMAIN, str(mentions.link_domain(found)))
        return found

    def condition(self, since: date | None) -> tuple[str, dict[str, Any]]:
        """`since` stands in for the period, whose start depends on the data."""
        values = {**self.cleaned_data, "since": since, "page_start": since or date.min}
        link, about = values["link"], values["about"]
        has_words, terms = holds_words("subject", values["subject"])
        values |= terms | (mentions.values_of(about) if about else {})
        values |= {name: address_in(values[name]) for name in ("sender", "recipient", "mailbox")}
        values |= {
            "domain": _domain_in(values["domain"]),
            "attachment": values["attachment"].lower(),
            "message_id": _message_id_in(values["message_id"]),
            "link": link and mentions.without_scheme(link.value),
            "link_domain": link and mentions.link_domain(link),
            "staff": addresses_in(values["department"]) if values["department"] else [],
        }
        conditions = {
            "sender": _sender(values["sender"]),
            "domain": mentions.is_under("from_domain", "$domain"),
            "recipient": _recipient(values["recipient"]),
            "department": DEPARTMENT,
            "subject": has_words,
            "direction": "direction = $direction",
            "since": "received_at >= $since",
            "until": "received_at < $until + INTERVAL 1 DAY",
            "attachment": _attachment(values["attachment"]),
            "has_attachment": "(len(attachment_names) > 0) = ($has_attachment = 'yes')",
            "link": _link(link)[0],
            "message_id": "message_id = $message_id",
            "mailbox": _mailbox(values["mailbox"]),
            "ip": "client_ip = $ip",
            "account": "$account IN [found.hash FOR found IN sensitive]",
            "about": _about(about, values["role"]),
            "authenticated": {"yes": "authenticated", "no": "NOT authenticated"}.get(
                values["authenticated"], "authenticated IS NULL"
            ),
            **{method: _verdict(method, values[method]) for method in ("spf", "dkim", "dmarc")},
            "view": "len(link_domains) > 0"
            if values["view"] == "links"
            else "len(attachment_names) > 0 OR $attachment != ''",
        }
        return all_given(conditions, values), values

    def listed_items(self) -> str:
        """SQL for the attachments or links of a message that the chosen view lists."""
        if self.cleaned_data["view"] == "links":
            return f"[link FOR link IN links IF {_link(self.cleaned_data['link'])[1]}]"
        if self.cleaned_data["view"] == "attachments":
            is_named = "NOT file.inline AND contains(lower(coalesce(file.name, '')), $attachment)"
            return f"[file FOR file IN attachments IF file.sha256 = $attachment OR ({is_named})]"
        return "[]"


def _domain_in(typed: str) -> str:
    """Also from a pasted address or link, defanged or not."""
    host = refang(typed).rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    return to_ascii(host.strip("*.> ").removeprefix("www.")) or typed


def _message_id_in(typed: str) -> str:
    """Also from the whole header."""
    return "".join(typed.rpartition("<")[2].partition(">")[0].split()) or typed


def _sender(typed: str) -> str:
    if WHOLE_ADDRESS.fullmatch(typed):
        return "from_address = $sender"
    return "contains(from_address, $sender) OR contains(lower(from_name), $sender)"


def _recipient(typed: str) -> str:
    if WHOLE_ADDRESS.fullmatch(typed):
        return "$recipient IN recipient_addresses OR (mailbox = $recipient AND NOT in_sent)"
    return (
        "list_bool_or([contains(a, $recipient) FOR a IN recipient_addresses]) "
        "OR (contains(lower(mailbox), $recipient) AND NOT in_sent)"
    )


def _mailbox(typed: str) -> str:
    if WHOLE_ADDRESS.fullmatch(typed):
        return "lower(mailbox) = $mailbox"
    return "contains(lower(mailbox), $mailbox)"


def _link(typed: Indicator | None) -> tuple[str, str]:
    """The condition on a message, and that on each `link` in it."""
    if typed is None:
        return "", "true"
    if typed.kind is Kind.LINK:
        each = "starts_with(regexp_replace(link.url, '^[a-z]+://', ''), $link)"
    else:
        each = mentions.is_under("link.host", "$link")
    if typed.kind is not Kind.LINK and mentions.link_domain(typed) == typed.value:
        return mentions.any_under("link_domains", "$link"), each
    return f"$link_domain IN link_domains AND list_bool_or([{each} FOR link IN links])", each


def _about(about: Indicator | None, role: str) -> str:
    if about is None:
        return ""
    return mentions.roles_in_mail(about).get(role, "false") if role else mentions.in_mail(about)


def _attachment(typed: str) -> str:
    if SHA256.fullmatch(typed):
        return "list_contains([a.sha256 FOR a IN attachments], $attachment)"
    return "list_bool_or([contains(lower(name), $attachment) FOR name IN attachment_names])"


def _verdict(method: str, chosen: str) -> str:
    return {
        "unknown": f"{method} IS NULL",
        "fail": f"{method} IN ('fail', 'softfail')",
        "other": f"{method} NOT IN ('pass', 'fail', 'softfail', 'none')",
    }.get(chosen, f"{method} = ${method}")
