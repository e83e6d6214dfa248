"""Keeps what an analyst has allowed out of the alerts, but not out of sight."""

from datetime import datetime
from itertools import groupby

from analytics.detection.models import AllowedHit, AllowEntry
from analytics.query.events import Row


def split_allowed(rule: str, hits: list[Row]) -> tuple[list[Row], list[AllowedHit]]:
    """Leaves one hit for an event. It is allowed only if all that was found in it is."""
    entries = {entry.value: entry for entry in AllowEntry.objects.filter(rule=rule)}
    left, allowed = [], []
    for _, of_event in groupby(hits, key=lambda hit: hit["event_id"]):
        ranked = sorted(of_event, key=lambda hit: hit.get("place_in_event", 1))
        if uncovered := next((hit for hit in ranked if not _entry_for(hit, entries)), None):
            left.append(uncovered)
        else:
            hit, entry = ranked[0], _entry_for(ranked[0], entries)
            copied = {name: hit[name] for name in ("event_id", "occurred_at", "title")}
            allowed.append(AllowedHit(entry=entry, is_mail="mailbox" in hit["snapshot"], **copied))
    return left, allowed


def _entry_for(hit: Row, entries: dict[str, AllowEntry]) -> AllowEntry | None:
    """An entry's expiry is compared with the event's time, so a re-run gives the same answer."""
    named = (entries[value] for value in map(str.lower, hit["allowable"]) if value in entries)
    return next((each for each in named if hit["occurred_at"].date() <= each.expires_on), None)


def record_allowed(rule: str, allowed: list[AllowedHit], since: datetime) -> None:
    AllowedHit.objects.filter(entry__rule=rule, occurred_at__gte=since).delete()
    AllowedHit.objects.bulk_create(allowed, batch_size=1_000)
