from contextlib import suppress

from analytics.detection.engine import detect, is_due
from analytics.query.fetching import EventsAway
from ingestion.store.tasks import organisations_with_events
from tenants.scope import scope
from tenants.tasks import run_later


def detect_where_due() -> None:
    for organisation in organisations_with_events():
        with scope(organisation):
            if is_due():
                detect_soon()


def detect_soon() -> None:
    run_later(detect_unless_running)


def detect_unless_running() -> None:
    with suppress(EventsAway):  # it is logged, and the schedule tries again
        detect(wait=False)
