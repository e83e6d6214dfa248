"""Who got some mail, who answered it, and whether their account was attacked afterwards."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from django.db.models import TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from analytics.alerts.models import UPLOADS, Alert, Evidence
from analytics.console.conversation import located
from analytics.console.whole_rows import with_columns
from analytics.detection.rule import Family
from analytics.detection.tuning import all_rules
from analytics.query.events import Events, Row, open_events
from ingestion.parsing.identity import id_hash
from ingestion.people.models import Person

MOST_MESSAGES = 200
MOST_COPIES = 5_000
COPIES_WITHIN = timedelta(days=7)
FOLLOWED_FOR = timedelta(days=30)
ACCOUNT = Coalesce(KT("snapshot__actor"), KT("snapshot__from_address"), output_field=TextField())
OUTCOME = Coalesce(KT("snapshot__outcome"), Value("success"), output_field=TextField())


class Deed(IntEnum):
    """The most telling first."""

    REPLIED = 1
    WROTE_TO_THE_SENDER = 2
    PASSED_IT_ON = 3

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()


class Answer(NamedTuple):
    deed: Deed
    at: datetime
    id: str


@dataclass
class Recipient:
    address: str
    is_outside: bool = False
    messages: dict[int, Row] = field(default_factory=dict)  # the first copy of each, in order
    copies: list[Row] = field(default_factory=list)  # those in their own mailbox
    answer: Answer | None = None
    attack: Alert | None = None
    is_attack_undated: bool = False

    @property
    def places(self) -> list[str]:
        places = {"deleted" if copy["is_deleted"] else copy["now_in"] for copy in self.copies}
        return sorted(filter(None, places))

    @property
    def has_answered(self) -> bool:
        return self.answer is not None and self.answer.deed is not Deed.PASSED_IT_ON

    @property
    def is_attacked(self) -> bool:
        return self.attack is not None and not self.is_attack_undated

    def got_before(self, moment: datetime) -> list[Row]:
        """The messages that what they did at that moment may have followed from."""
        since = moment - FOLLOWED_FOR
        return [each for each in self.messages.values() if since <= each["received_at"] <= moment]


@dataclass(frozen=True)
class Reach:
    recipients: list[Recipient]  # the most worrying first
    copies: list[Row]
    is_cut: bool

    @property
    def answered(self) -> int:
        return sum(each.has_answered for each in self.recipients)

    @property
    def attacked(self) -> int:
        return sum(each.is_attacked for each in self.recipients)

    @property
    def message_ids(self) -> list[str]:
        return sorted({copy["message_id"] for copy in self.copies if copy["message_id"]})

    @property
    def outside_senders(self) -> list[str]:
        return sorted({address for copy in self.copies for address in copy["outsiders"]})


def mail_in(evidence: Iterable[Evidence]) -> list[str]:
    """A report stands for the message that it reports, and for nothing if that is unknown."""
    ids = (each.snapshot.get("original_id", each.event_id) for each in evidence if each.is_mail)
    return list(filter(None, ids))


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
    for mail in answers:
        writers = [mail["mailbox"] if mail["in_sent"] else "", mail["from_address"] or ""]
        known = (recipients.get(main_address.get(each, each)) for each in writers)
        if writer := next(filter(None, known), None):
            earlier = [writer.answer] if writer.answer else []
            writer.answer = min([*earlier, *_as_answers(mail, writer)], default=None)
    _add_attacks(recipients, copies[0]["received_at"])
    ranked = sorted(recipients.values(), key=_worry)
    return Reach(ranked, copies, len(followed) > MOST_MESSAGES or len(copies) == MOST_COPIES)


def _worry(each: Recipient) -> tuple[object, ...]:
    severity = each.attack.severity if each.attack else 0
    return not each.is_attacked, not each.has_answered, -severity, not each.answer, each.address


def _copies(events: Events, ids: list[str]) -> list[Row]:
    seeds = events.rows(
        """
        SELECT fingerprint, received_at FROM mail_digest WHERE id_hash IN (SELECT unnest($hashes))
        """,
        hashes=list(map(id_hash, ids)),
    )
    if not seeds:
        return []
    copies = events.rows(
        f"""
        SELECT id, fingerprint, mailbox, folder, in_sent, received_at, message_key, from_address,
            recipient_addresses,
            [a FOR a IN recipient_addresses IF NOT is_own(split_part(a, '@', -1))] AS strangers,
            [
                a FOR a IN list_concat([from_address], reply_to)
                IF a IS NOT NULL AND NOT is_own(split_part(a, '@', -1))
            ] AS outsiders
        FROM mail_digest
        WHERE received_at BETWEEN $since AND $until AND fingerprint IN (SELECT unnest($prints))
        ORDER BY received_at, id LIMIT {MOST_COPIES}
        """,
        prints=[seed["fingerprint"] for seed in seeds],
        since=min(seed["received_at"] for seed in seeds) - COPIES_WITHIN,
        until=max(seed["received_at"] for seed in seeds) + COPIES_WITHIN,
    )
    return located(events, with_columns(events, copies, "message_id"))


def _answers(events: Events, copies: list[Row]) -> list[Row]:
    """Later mail in their threads or to their outside senders, unless it forges our address."""
    return events.rows(
        f"""
        WITH later AS NOT MATERIALIZED (
            FROM mail_digest WHERE received_at BETWEEN $since AND $until
        )
        SELECT id, mailbox, in_sent, from_address, received_at, recipient_addresses,
            list_intersect(list_append(reference_keys, reply_key), $keys::BIGINT[]) AS cited
        FROM later
        WHERE NOT is_automatic AND id_hash IN (
            SELECT id_hash FROM (
                SELECT id_hash, unnest(list_append(reference_keys, reply_key)) AS cited FROM later
                WHERE reply_key IS NOT NULL OR len(reference_keys) > 0
            )
            WHERE cited IN (SELECT unnest($keys::BIGINT[]))
            UNION ALL
            SELECT id_hash FROM later WHERE to_addresses IN (
                SELECT to_addresses FROM (
                    SELECT *, unnest(items_of(to_addresses)) AS address
                    FROM (SELECT DISTINCT to_addresses FROM later)
                )
                WHERE address IN (SELECT unnest($outsiders::TEXT[]))
            )
          )
          AND (in_sent OR direction != 'inbound' OR NOT is_from_own)
        ORDER BY len(cited) = 0, received_at, id LIMIT {MOST_COPIES}
        """,
        keys=list({copy["message_key"] for copy in copies} - {None}),
        outsiders=list({address for copy in copies for address in copy["outsiders"]}),
        since=copies[0]["received_at"],
        until=copies[-1]["received_at"] + FOLLOWED_FOR,
    )


def _as_answers(mail: Row, writer: Recipient) -> Iterator[Answer]:
    """Only to what they got themselves: a case may hold mail from many senders."""
    to, at = set(mail["recipient_addresses"] or ()), mail["received_at"]
    for message in writer.got_before(at):
        if message["message_key"] in (mail["cited"] or ()):
            goes_back = to & {message["from_address"], *message["outsiders"]}
            yield Answer(Deed.REPLIED if goes_back else Deed.PASSED_IT_ON, at, mail["id"])
        elif to.intersection(message["outsiders"]):
            yield Answer(Deed.WROTE_TO_THE_SENDER, at, mail["id"])


def _recipients(copies: list[Row], main_address: dict[str, str]) -> dict[str, Recipient]:
    """The mailboxes that hold it, and the addressees whose mailbox we do not read."""
    found: dict[str, Recipient] = {}

    def got(copy: Row, typed: str, is_outside: bool = False) -> Recipient:
        address = main_address.get(typed, typed)
        recipient = found.setdefault(address, Recipient(address, is_outside))
        recipient.messages.setdefault(copy["fingerprint"], copy)
        return recipient

    for copy in copies:
        # Whom else a stranger claims to have written to is not our concern.
        strangers = set(copy["strangers"] or ())
        ignored = strangers if copy["from_address"] in copy["outsiders"] else set()
        addresses = set(copy["recipient_addresses"] or ()) - ignored
        if not copy["in_sent"] and copy["mailbox"] != UPLOADS:
            mailbox = copy["mailbox"]
            if "@" not in mailbox and len(ours := addresses - strangers) == 1:
                [mailbox] = ours  # an export's folder name, and only one person that it can be
            got(copy, mailbox).copies.append(copy)
        for address in addresses:
            got(copy, address, address in strangers)
    return found


def _add_attacks(recipients: dict[str, Recipient], since: datetime) -> None:
    """By what each account did: an alert's people also include the targets, and failed guesses."""
    rules = [name for name, rule in all_rules().items() if rule.family == Family.ACCOUNT_TAKEOVER]
    alerts = Alert.objects.filter(is_silent=False, verdict__in=["", Alert.Verdict.THREAT])
    signs = (
        Evidence.objects.filter(rule__in=rules, alert__in=alerts, occurred_at__gt=since)
        .annotate(account=ACCOUNT, outcome=OUTCOME)
        .filter(account__in=list(recipients), outcome="success")
        .select_related("alert")
        .order_by("-severity", "-alert__events", "occurred_at")
    )
    for sign in sorted(signs, key=lambda each: each.is_undated):
        recipient = recipients[sign.account]
        if not recipient.attack and recipient.got_before(sign.occurred_at):
            recipient.attack, recipient.is_attack_undated = sign.alert, sign.is_undated
