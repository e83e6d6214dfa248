"""Limits on how often something may be done, shared by all processes."""

import math
from dataclasses import dataclass
from datetime import timedelta

from django.db import connection
from django.utils import timezone
from django.utils.crypto import salted_hmac

from core.models import Tally

COUNT = """
    INSERT INTO core_tally AS tally (key, count, ends_at) VALUES (%(key)s, 1, %(end)s)
    ON CONFLICT (key) DO UPDATE SET
        count = CASE WHEN tally.ends_at > %(now)s THEN tally.count + 1 ELSE 1 END,
        ends_at = CASE WHEN tally.ends_at > %(now)s THEN tally.ends_at ELSE %(end)s END
    RETURNING count, ends_at
"""


@dataclass(frozen=True)
class Cap:
    name: str
    most: int
    period: timedelta

    def count(self, who: str) -> int:
        """Count one more. Returns 0 if that is allowed, and else the seconds until it is."""
        key = salted_hmac(self.name, who, algorithm="sha256").hexdigest()
        now = timezone.now()
        with connection.cursor() as cursor:
            cursor.execute(COUNT, {"key": key, "now": now, "end": now + self.period})
            count, ends_at = cursor.fetchone()
        seconds: float = (ends_at - now).total_seconds()
        return 0 if count <= self.most else math.ceil(seconds)


def forget_old() -> None:
    Tally.objects.filter(ends_at__lt=timezone.now()).delete()
