"""The state of the queue in figures. Waits and delays are in seconds."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import Count

from core import heartbeats
from mailqueue import clock, holds
from mailqueue.forecast import senders, time_to_drain
from mailqueue.incidents.models import Incident, PostfixReading
from mailqueue.models import Mail
from mailqueue.restraints import Restraint, restraints
from mailqueue.sending.routes import Routes

DELAYS_OVER = timedelta(hours=1)
WATCHER_HEARTBEAT, WATCHER_SILENT_AFTER = "mail watcher", 60

WAITS = """
    SELECT extract(epoch FROM avg(%(now)s - queued_at))::float,
        extract(epoch FROM %(now)s - min(queued_at))::float
    FROM mailqueue_mail
    WHERE status = 'pending' AND stream = %(stream)s AND next_attempt_at < %(held)s
"""
DELAYS = """
    SELECT percentile_cont(ARRAY[0.5, 0.95])
        WITHIN GROUP (ORDER BY extract(epoch FROM sent_at - queued_at)::float)
    FROM mailqueue_mail WHERE status = 'sent' AND stream = %(stream)s AND sent_at > %(since)s
"""


@dataclass(frozen=True)
class StreamStatus:
    name: str
    pending: int
    sending: int
    sent: int
    failed: int
    held: int  # of the pending
    average_wait: float | None
    oldest_wait: float | None
    p50_delay: float | None
    p95_delay: float | None
    time_to_drain: float | None

    @property
    def waiting(self) -> int:
        return self.pending - self.held


@dataclass(frozen=True)
class PostfixStatus:
    depth: int | None  # None if unknown
    by_queue: dict[str, int]
    oldest_wait: float | None
    problem: str


@dataclass(frozen=True)
class QueueStatus:
    streams: list[StreamStatus]
    restraints: list[Restraint]
    workers: int
    watchers: int
    incident: int | None  # the open one's number
    postfix: PostfixStatus | None

    @property
    def held(self) -> int:
        return sum(stream.held for stream in self.streams)

    @property
    def waiting(self) -> int:
        return sum(stream.waiting for stream in self.streams)

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(getattr(s, name) for s in self.streams) for name in Mail.Status.values}


def queue_status() -> QueueStatus:
    routes, now = Routes(), clock.now()
    rows = Mail.objects.values_list("stream", "status").annotate(count=Count("*"))
    counts = {(stream, status): count for stream, status, count in rows}
    held = dict(holds.held().values_list("stream").annotate(count=Count("*")))
    streams = []
    with connection.cursor() as cursor:
        for name in routes.streams:
            values: dict[str, Any] = {"stream": name, "now": now, "since": now - DELAYS_OVER}
            cursor.execute(WAITS, values | {"held": holds.HELD_UNTIL})
            average_wait, oldest_wait = cursor.fetchone()
            cursor.execute(DELAYS, values)
            p50, p95 = cursor.fetchone()[0] or (None, None)
            streams.append(
                StreamStatus(
                    name=name,
                    **{status: counts.get((name, status), 0) for status in Mail.Status.values},
                    held=held.get(name, 0),
                    average_wait=average_wait,
                    oldest_wait=oldest_wait,
                    p50_delay=p50,
                    p95_delay=p95,
                    time_to_drain=time_to_drain(routes, name),
                )
            )
    incident = Incident.current()
    return QueueStatus(
        streams,
        restraints(routes),
        workers=senders(),
        watchers=watchers(),
        incident=incident.pk if incident else None,
        postfix=_postfix_status(),
    )


def watchers() -> int:
    return heartbeats.alive(WATCHER_HEARTBEAT, WATCHER_SILENT_AFTER).count()


def _postfix_status() -> PostfixStatus | None:
    if reading := PostfixReading.fresh():
        return PostfixStatus(reading.depth, reading.by_queue, reading.oldest_wait, reading.problem)
    if settings.POSTQUEUE_COMMAND or PostfixReading.objects.exists():
        return PostfixStatus(None, {}, None, "No watcher has read it in the last minute.")
    return None
