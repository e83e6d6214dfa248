"""The state of the queue in figures. Waits and delays are in seconds."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import connection
from django.db.models import Count

from mailqueue import clock
from mailqueue.forecast import senders, time_to_drain
from mailqueue.models import Mail
from mailqueue.restraints import Restraint, restraints
from mailqueue.sending.routes import Routes

DELAYS_OVER = timedelta(hours=1)

WAITS = """
    SELECT extract(epoch FROM avg(%(now)s - queued_at))::float,
        extract(epoch FROM %(now)s - min(queued_at))::float
    FROM mailqueue_mail WHERE status = 'pending' AND stream = %(stream)s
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
    average_wait: float | None
    oldest_wait: float | None
    p50_delay: float | None
    p95_delay: float | None
    time_to_drain: float | None


@dataclass(frozen=True)
class QueueStatus:
    streams: list[StreamStatus]
    restraints: list[Restraint]
    workers: int

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(getattr(s, name) for s in self.streams) for name in Mail.Status.values}


def queue_status() -> QueueStatus:
    routes, now = Routes(), clock.now()
    rows = Mail.objects.values_list("stream", "status").annotate(count=Count("*"))
    counts = {(stream, status): count for stream, status, count in rows}
    streams = []
    with connection.cursor() as cursor:
        for name in routes.streams:
            values: dict[str, Any] = {"stream": name, "now": now, "since": now - DELAYS_OVER}
            cursor.execute(WAITS, values)
            average_wait, oldest_wait = cursor.fetchone()
            cursor.execute(DELAYS, values)
            p50, p95 = cursor.fetchone()[0] or (None, None)
            streams.append(
                StreamStatus(
                    name=name,
                    **{status: counts.get((name, status), 0) for status in Mail.Status.values},
                    average_wait=average_wait,
                    oldest_wait=oldest_wait,
                    p50_delay=p50,
                    p95_delay=p95,
                    time_to_drain=time_to_drain(routes, name),
                )
            )
    return QueueStatus(streams, restraints(routes), senders())
