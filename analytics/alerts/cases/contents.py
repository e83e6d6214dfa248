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


def contents_of(case: Case) -> dict[str, Any]:
    items = list(case.items.select_related("alert"))
    alerts = [item.alert for item in items if item.alert]
    evidence = list(Evidence.objects.filter(alert__in=alerts)[: MOST_EVENTS + 1])
    # One line for an event, with a rule's finding if it has one.
    moments = {each.event_id: each for each in (*_copied(items), *_found(evidence))}
    contents = {
        "items": items,
        "alerts": alerts,
        "timeline": sorted(moments.values(), key=attrgetter("at", "event_id"))[:MOST_EVENTS],
        "is_timeline_cut": len(moments) > MOST_EVENTS or len(evidence) > MOST_EVENTS,
        "notes": case.notes.all(),
        "originals": case.originals.defer("encrypted_content"),
    }
    email_ids = mail_in(evidence) + [email["id"] for item in items for email in item.messages]
    try:
        return contents | {"reach": reach_of(email_ids)}
    except QueryError as error:
        return contents | {"reach_problem": str(error)}


def _copied(items: list[Item]) -> Iterator[Moment]:
    for item in items:
        for email in item.messages:
            yield Moment(datetime.fromisoformat(email["received_at"]), email["id"], email)


def _found(evidence: list[Evidence]) -> Iterator[Moment]:
    for each in sorted(evidence, key=attrgetter("severity")):
        yield Moment(each.occurred_at, each.event_id, each.snapshot, each.reasons[0])
