"""Arrivals against sends over time, as the geometry of a line chart."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection

from analytics.queue_health.lines import line_chart
from mailqueue import clock


@dataclass(frozen=True)
class Period:
    label: str
    unit: str
    step: int  # seconds
    steps: int
    pattern: str


PERIODS = {
    "10m": Period("10 minutes", "10 seconds", 10, 60, "%H:%M:%S"),
    "1h": Period("hour", "minute", 60, 60, "%H:%M"),
    "1d": Period("day", "30 minutes", 1800, 48, "%H:%M"),
    "7d": Period("week", "3 hours", 3 * 3600, 56, "%d %b %H:%M"),
}
SERIES = {
    "arrivals": ("queued_at", "true"),
    "sends": ("sent_at", "status = 'sent'"),
}


def traffic(period: Period) -> dict[str, Any]:
    """The last step ends now, so it is as full as the others."""
    step = timedelta(seconds=period.step)
    start = clock.now() - period.steps * step
    counts = {name: _counts(*source, start, period) for name, source in SERIES.items()}
    times = [(start + (i + 1) * step).strftime(period.pattern) for i in range(period.steps)]
    return line_chart(counts, times) | {"unit": period.unit}


def _counts(column: str, condition: str, start: datetime, period: Period) -> list[int]:
    query = f"""
        SELECT ceil(extract(epoch FROM {column} - %(start)s) / %(step)s)::int - 1, count(*)
        FROM mailqueue_mail WHERE {column} > %(start)s AND {condition} GROUP BY 1
    """
    with connection.cursor() as cursor:
        cursor.execute(query, {"start": start, "step": period.step})
        found = dict(cursor.fetchall())
    return [found.get(index, 0) for index in range(period.steps)]
