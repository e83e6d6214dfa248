"""Keeps what an analyst has allowed out of the alerts, but not out of sight."""

from datetime import datetime

from analytics.detection.models import AllowedHit, AllowEntry
from analytics.query.events import Row


def split_allowed(rule: str, hits: list[Row]) -> tuple[list[Row], list[AllowedHit]]:
    """An entry's expiry is compared with the event's time, so a re-run gives the same answer."""
    entries = {entry.value: entry for entry in AllowEntry.objects.filter(rule=rule)}
    left, allowed = [], []
    for hit in hits:
        named = (entries[value] for value in map(str.lower, hit["allowable"]) if value in entries)
        if entry := next((e for e in named if hit["occurred_at"].date() <= e.expires_on), None):
            copied = {name: hit[name] for name in ("event_id", "occurred_at", "title")}
            allowed.append(AllowedHit(entry=entry, is_mail="mailbox" in hit["snapshot"], **copied))
        else:
            left.append(hit)
    return left, allowed


def record_allowed(rule: str, allowed: list[AllowedHit], since: datetime) -> None:
    AllowedHit.objects.filter(entry__rule=rule, occurred_at__gte=since).delete()
    AllowedHit.objects.bulk_create(allowed, batch_size=1_000)
