"""A case's evidence, put in order for its page and its report."""

from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from analytics.alerts.cases.models import Case, Item
from analytics.alerts.models import Evidence
from analytics.alerts.reach import mail_in, reach_of
from analytics.query.slots import QueryError

MOST_EVENTS = 500


class Moment(NamedTuple):
    at: datetime
    event_id: str
    event: dict[str, Any]
    finding: str = ""
    other_copies: int = 0


def contents_of(case: Case) -> dict[str, Any]:
    items = list(case.items.select_related("alert"))
    alerts = [item.alert for item in items if item.alert]
    evidence = list(Evidence.objects.filter(alert__in=alerts)[: MOST_EVENTS + 1])
    copied = list(_copied(items))
    # One line for an event, with a rule's finding if it has one.
    moments = {each.event_id: each for each in (*copied, *_found(evidence))}
    timeline = _without_copies(sorted(moments.values(), key=attrgetter("at", "event_id")))
    contents = {
        "items": items,
        "alerts": alerts,
        "timeline": timeline[:MOST_EVENTS],
        "is_timeline_cut": len(timeline) > MOST_EVENTS or len(evidence) > MOST_EVENTS,
        "notes": case.notes.all(),
        "originals": case.originals.defer("encrypted_content"),
    }
    email_ids = mail_in(evidence) + [each.event_id for each in copied if "mailbox" in each.event]
    try:
        return contents | {"reach": reach_of(email_ids)}
    except QueryError as error:
        return contents | {"reach_problem": str(error)}


def _copied(items: list[Item]) -> Iterator[Moment]:
    for item in items:
        for event in item.messages:
            at = event.get("received_at") or event["occurred_at"]
            yield Moment(datetime.fromisoformat(at), event["id"], event)


def _without_copies(moments: list[Moment]) -> list[Moment]:
    """A message is one line, however many mailboxes hold it."""
    groups: dict[object, list[Moment]] = {}
    for each in moments:
        headers = tuple(map(each.event.get, ("message_id", "from_address", "subject")))
        groups.setdefault(headers if headers[0] else each.event_id, []).append(each)
    return [
        first._replace(
            finding=first.finding or max((each.finding for each in others), default=""),
            other_copies=len(others),
        )
        for first, *others in groups.values()
    ]


def _found(evidence: list[Evidence]) -> Iterator[Moment]:
    for each in sorted(evidence, key=attrgetter("severity")):
        yield Moment(each.occurred_at, each.event_id, each.snapshot, each.reasons[0])
