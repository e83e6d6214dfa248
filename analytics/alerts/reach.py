"""Who got some mail, who answered it, and whether their account was attacked afterwards."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from analytics.alerts.models import Alert, Evidence
from analytics.detection.rule import Family
from analytics.detection.tuning import all_rules
from analytics.query.events import Events, Row, open_events
from ingestion.parsing.identity import id_hash
from ingestion.people.models import Person
from ingestion.store.lookups import MOVES_LOG

MOST_MESSAGES = 200
MOST_COPIES = 5_000
COPIES_WITHIN = timedelta(days=7)
FOLLOWED_FOR = timedelta(days=30)
ACCOUNT = Coalesce(KT("snapshot__actor"), KT("snapshot__from_address"), output_field=TextField())
OUTCOME = Coalesce(KT("snapshot__outcome"), Value("success"), output_field=TextField())


@dataclass
class Recipient:
    address: str
    got_at: datetime
    is_outside: bool = False
    copies: list[Row] = field(default_factory=list)
    answer: Row | None = None
    attack: Alert | None = None

    @property
    def places(self) -> list[str]:
        return sorted({copy["place"] for copy in self.copies if copy["place"]})


@dataclass(frozen=True)
class Reach:
    recipients: list[Recipient]  # the most worrying first
    copies: list[Row]
    is_cut: bool

    @property
    def answered(self) -> int:
        return sum(each.answer is not None for each in self.recipients)

    @property
    def attacked(self) -> int:
        return sum(each.attack is not None for each in self.recipients)

    @property
    def message_ids(self) -> list[str]:
        return sorted({copy["message_id"] for copy in self.copies if copy["message_id"]})

    @property
    def outside_senders(self) -> list[str]:
        return sorted({address for copy in self.copies for address in copy["outsiders"]})


def mail_in(evidence: Iterable[Evidence]) -> list[str]:
    """A report stands for the message that it reports."""
    return [each.snapshot.get("original_id") or each.event_id for each in evidence if each.is_mail]


def reach_of(email_ids: Collection[str]) -> Reach | None:
    """None if none of that mail is stored."""
    followed = list(dict.fromkeys(email_ids))
    if not followed:
        return None
    with open_events() as events:
        if not (copies := _copies(events, followed[:MOST_MESSAGES])):
            return None
        answers = _answers(events, copies)
    aliases = Person.objects.values_list("email", "aliases")
    main_address = {alias: email for email, others in aliases for alias in others}
    recipients = _recipients(copies, main_address)
    for answer in answers:
        writer = answer["mailbox"] if answer["in_sent"] else answer["from_address"]
        recipient = recipients.get(main_address.get(writer, writer))
        if recipient and not recipient.answer and answer["received_at"] >= recipient.got_at:
            recipient.answer = answer
    _add_attacks(recipients, copies[0]["received_at"])
    ranked = sorted(recipients.values(), key=lambda r: (not r.attack, not r.answer, r.address))
    return Reach(ranked, copies, len(followed) > MOST_MESSAGES or len(copies) == MOST_COPIES)


def _copies(events: Events, ids: list[str]) -> list[Row]:
    seeds = events.rows(
        """
        SELECT fingerprint, received_at FROM emails
        WHERE id_hash IN (SELECT unnest($hashes)) AND id IN (SELECT unnest($ids))
        """,
        hashes=list(map(id_hash, ids)),
        ids=ids,
    )
    if not seeds:
        return []
    return events.rows(
        f"""
        WITH copies AS MATERIALIZED (
            SELECT id, mailbox, folder, in_sent, received_at, message_id, source, source_id,
                from_address, recipient_addresses,
                [a FOR a IN recipient_addresses IF NOT is_own(split_part(a, '@', -1))] AS strangers,
                [
                    a FOR a IN list_concat([from_address], reply_to)
                    IF a IS NOT NULL AND NOT is_own(split_part(a, '@', -1))
                ] AS outsiders
            FROM emails
            WHERE received_at BETWEEN $since AND $until AND fingerprint IN (SELECT unnest($prints))
            ORDER BY received_at, id LIMIT {MOST_COPIES}
        ),
        moves AS (
            SELECT email_id AS id,
                arg_max(coalesce(target, 'deleted'), (batch, occurred_at)) AS moved_to
            FROM activity
            WHERE log = '{MOVES_LOG}' AND occurred_at >= $since
              AND email_id IN (SELECT id FROM copies)
            GROUP BY ALL
        )
        SELECT copies.*, coalesce(moved_to, folder) AS place
        FROM copies LEFT JOIN moves USING (id) ORDER BY received_at, id
        """,
        prints=[seed["fingerprint"] for seed in seeds],
        since=min(seed["received_at"] for seed in seeds) - COPIES_WITHIN,
        until=max(seed["received_at"] for seed in seeds) + COPIES_WITHIN,
    )


def _answers(events: Events, copies: list[Row]) -> list[Row]:
    """The most telling first. Mail to the sender counts even outside the thread."""
    return events.rows(
        f"""
        SELECT id, mailbox, in_sent, from_address, received_at,
            list_has_any(list_append(reference_ids, in_reply_to), $ids::TEXT[]) AS is_in_thread,
            list_has_any(recipient_addresses, $outsiders::TEXT[] || $senders::TEXT[]) AS goes_back,
            CASE WHEN NOT is_in_thread THEN 'Wrote to the sender'
                WHEN goes_back THEN 'Replied' ELSE 'Passed it on' END AS kind
        FROM emails
        WHERE received_at BETWEEN $since AND $until AND coalesce(auto_submitted, 'no') = 'no'
          AND (is_in_thread OR list_has_any(recipient_addresses, $outsiders::TEXT[]))
        ORDER BY goes_back DESC, is_in_thread DESC, received_at, id LIMIT {MOST_COPIES}
        """,
        ids=list({copy["message_id"] for copy in copies} - {None}),
        senders=list({copy["from_address"] for copy in copies} - {None}),
        outsiders=list({address for copy in copies for address in copy["outsiders"]}),
        since=copies[0]["received_at"],
        until=copies[-1]["received_at"] + FOLLOWED_FOR,
    )


def _recipients(copies: list[Row], main_address: dict[str, str]) -> dict[str, Recipient]:
    """The mailboxes that hold it, and the addressees whose mailbox we do not read."""
    found: dict[str, Recipient] = {}
    for copy in copies:
        # Whom else a stranger claims to have written to is not our concern.
        strangers = set(copy["strangers"] or ())
        ignored = strangers if copy["from_address"] in copy["outsiders"] else set()
        addresses = set(copy["recipient_addresses"] or ()) - ignored
        if not copy["in_sent"]:
            mailbox = copy["mailbox"]
            if "@" not in mailbox and len(ours := addresses - strangers) == 1:
                [mailbox] = ours  # an export's folder name, and only one person that it can be
            mailbox = main_address.get(mailbox, mailbox)
            found.setdefault(mailbox, Recipient(mailbox, copy["received_at"])).copies.append(copy)
        for typed in addresses:
            address = main_address.get(typed, typed)
            found.setdefault(address, Recipient(address, copy["received_at"], typed in strangers))
    return found


def _add_attacks(recipients: dict[str, Recipient], since: datetime) -> None:
    """By what each account did: an alert's people also include the targets, and failed guesses."""
    rules = [name for name, rule in all_rules().items() if rule.family == Family.ACCOUNT_TAKEOVER]
    alerts = Alert.objects.filter(is_silent=False, verdict__in=["", Alert.Verdict.THREAT])
    deeds = (
        Evidence.objects.filter(rule__in=rules, alert__in=alerts, occurred_at__gt=since)
        .annotate(account=ACCOUNT, outcome=OUTCOME)
        .filter(account__in=list(recipients), outcome="success")
        .select_related("alert")
        .order_by("-severity", "-alert__events", "occurred_at")
    )
    for deed in deeds:
        recipient = recipients[deed.account]
        if timedelta() < deed.occurred_at - recipient.got_at <= FOLLOWED_FOR:
            recipient.attack = recipient.attack or deed.alert
