"""Finds the mail that is like a confirmed threat, for the rule `like_confirmed_threat`.

A threat may be a copy of honest mail. So what it shares with earlier mail that raised no alert
teaches nothing, and the rule asks more of a sender who had written before the threat came.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from analytics.alerts.models import Alert, Evidence, message_key
from analytics.detection.history import THE_BEGINNING
from analytics.query.events import Events, Row
from analytics.similarity.clustering import Index
from analytics.similarity.comparing import SIMILAR_TEXT, Likeness, compare, overlap
from analytics.similarity.familiar import LOOKING_BACK, flagged_ids, without_familiar
from analytics.similarity.finding import candidate_ids
from analytics.similarity.reading import WANTED, hashes, stored_messages
from analytics.similarity.traits import SHARED_DOMAINS, TRAITS, Kind, Message, Text
from core.domains import is_free_mail
from core.models import any_of
from ingestion.store.tables import FLAG, NUMBER, TEXT, TIME

TEACHES_FOR = timedelta(days=180)
REPORTED_WITHIN = timedelta(days=30)
# What came this shortly before a threat may be more of the same attack, which the rules missed.
SAME_ATTACK_WITHIN = timedelta(days=7)
MOST_THREATS = 1_000  # the latest
MOST_OF_A_CAMPAIGN = 20
MOST_COMPARED = 50_000
INDICATORS = {Likeness.FILE, Likeness.ACCOUNT, Likeness.REPLY, Likeness.URL, Likeness.SITE}

COLUMNS = {
    **dict.fromkeys(("event_id", "threat_id", "threat_sender", "shared"), TEXT),
    **dict.fromkeys(("is_imitated", "shares_new_indicator"), FLAG),
    "threat_at": TIME,
    "score": NUMBER,
}


class Threat(NamedTuple):
    whole: Message
    # Each without what it may have copied: from mail a week older, or from any earlier mail.
    for_strangers: Message
    for_known_senders: Message


def confirmed(since: datetime, until: datetime) -> QuerySet[Evidence]:
    """The threats that bear on the mail of that time."""
    return Evidence.objects.filter(
        verdict=Alert.Verdict.THREAT,
        occurred_at__range=(since - TEACHES_FOR, until + REPORTED_WITHIN),
        snapshot__has_key="mailbox",
    )


def add_matches(events: Events) -> None:
    [span] = events.rows("FROM judged_span")
    events.add_table("threat_matches", list(_matches(events, **span)), **COLUMNS)


def _matches(events: Events, since: datetime, until: datetime) -> Iterator[Row]:
    if not (messages := _confirmed_messages(events, since, until)):
        return
    since = max(since, messages[0].received_at)
    until = min(until, messages[-1].received_at + TEACHES_FOR)
    candidates = _candidates(events, messages, since, until)
    # Most runs end here, before older mail is read.
    if len(candidates) < MOST_COMPARED:
        alike = {threat.id for _, threat in _pairs(candidates, messages)}
        messages = [each for each in messages if each.id in alike]
    if not messages:
        return
    threats = {each.whole.id: each for each in _without_copied(events, messages)}
    if len(candidates) >= MOST_COMPARED:
        stripped = [each.for_strangers for each in threats.values()]
        candidates = _candidates(events, stripped, since, until)
    decided = Evidence.objects.filter(
        ~Q(verdict="") | Q(alert__status=Alert.Status.RESOLVED),
        event_id__in=any_of([each.id for each in candidates]),
    ).exclude(rule=Alert.LEARNT_RULE)
    left_out = set(decided.values_list("event_id", flat=True))
    for message, threat in _pairs([m for m in candidates if m.id not in left_out], messages):
        if row := _match(message, threats[threat.id]):
            yield row


def _confirmed_messages(events: Events, since: datetime, until: datetime) -> list[Message]:
    """A report stands for the message that it reports. What staff sent is not an attack on us."""
    rows = confirmed(since, until).order_by("-occurred_at", "event_id")
    taken: Counter[int] = Counter()
    seen, times = set(), {}
    for event_id, at, snapshot, item in rows.values_list(
        "event_id", "occurred_at", "snapshot", Coalesce("alert__lead", "alert")
    ).iterator():
        email_id = snapshot.get("original_id", event_id)
        key = message_key(snapshot, event_id)
        if email_id and key not in seen and taken[item] < MOST_OF_A_CAMPAIGN:
            seen.add(key)
            taken[item] += 1
            times[email_id] = at
        if len(times) == MOST_THREATS:
            break
    if not times:
        return []
    first, last = min(times.values()) - REPORTED_WITHIN, max(times.values())
    return [each for each in stored_messages(events, times, first, last) if each.is_inbound]


def _candidates(
    events: Events, threats: list[Message], since: datetime, until: datetime
) -> list[Message]:
    ids = candidate_ids(events, threats, since, until, MOST_COMPARED)
    return stored_messages(events, ids, since, until)


def _pairs(candidates: list[Message], threats: list[Message]) -> Iterator[tuple[Message, Message]]:
    index = Index()
    for each in threats:
        index.add(each)
    for message in candidates:
        for threat in index.candidates(message) if message.is_inbound else ():
            is_after = timedelta() <= message.received_at - threat.received_at <= TEACHES_FOR
            is_other = message.fingerprint != threat.fingerprint
            if is_after and is_other and compare(message, threat).is_same_attack:
                yield message, threat


def _without_copied(events: Events, messages: list[Message]) -> Iterator[Threat]:
    since, until = messages[0].received_at - LOOKING_BACK, messages[-1].received_at
    flagged = flagged_ids(THE_BEGINNING, until) | {each.id for each in messages}
    first_seen = _first_seen(events, messages, flagged, until)
    texts = [replace(each, traits=frozenset()) for each in messages]
    earlier = Index()
    for each in _candidates(events, texts, since, until):
        if each.id not in flagged:
            earlier.add(each)

    def without_before(message: Message, moment: datetime) -> Message:
        is_copy = any(
            each.received_at < moment
            and each.fingerprint != message.fingerprint
            and overlap(each.text, message.text) >= SIMILAR_TEXT
            for each in earlier.candidates(message)
        )
        traits = frozenset(
            each for each in message.traits if first_seen.get(each, moment) >= moment
        )
        own_text = Text() if is_copy else message.own_text
        return replace(message, traits=traits, text=own_text, own_text=own_text)

    for whole, each in zip(messages, without_familiar(events, messages), strict=True):
        at = each.received_at
        yield Threat(whole, without_before(each, at - SAME_ATTACK_WITHIN), without_before(each, at))


def _first_seen(
    events: Events, messages: list[Message], flagged: set[str], until: datetime
) -> dict[str, datetime]:
    """In all stored mail, as a supplier may name its account only once a year."""
    rows = events.rows(
        f"""
        SELECT trait, min(received_at) AS first_seen FROM (
            SELECT unnest({TRAITS} || ['url:' || l.url FOR l IN links]) AS trait, received_at
            FROM emails WHERE received_at < $until AND NOT {WANTED}
              AND fingerprint NOT IN (SELECT unnest($fingerprints))
        )
        WHERE trait IN (SELECT unnest(split($traits, chr(10)))) GROUP BY trait
        """,
        until=until,
        wanted=hashes(flagged),
        fingerprints=[each.fingerprint for each in messages],
        traits="\n".join({trait for each in messages for trait in each.traits}),
    )
    return {row["trait"]: row["first_seen"] for row in rows}


def _match(message: Message, threat: Threat) -> Row | None:
    if not (found := compare(message, threat.for_strangers)).is_same_attack:
        return None
    domain = message.proven_domain
    # A forgery often keeps some links to the site that it imitates.
    own_links = {each for each in message.traits if domain and domain in each}
    strictly = compare(
        replace(message, traits=message.traits - own_links), threat.for_known_senders
    )
    named = {f"{Kind.SITE}:{domain}", f"{Kind.SENDER}:{domain}"} & threat.whole.traits
    is_well_known = domain in SHARED_DOMAINS and not is_free_mail(domain)
    return {
        "event_id": message.id,
        "threat_id": threat.whole.id,
        "threat_sender": threat.whole.sender,
        "threat_at": threat.whole.received_at.replace(tzinfo=None),
        "shared": ", ".join(found.labels),
        "score": found.score,
        "is_imitated": is_well_known or (bool(named) and domain != threat.whole.proven_domain),
        "shares_new_indicator": strictly.is_same_attack
        and not INDICATORS.isdisjoint(strictly.shared),
    }
