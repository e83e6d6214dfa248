"""What the page after signup knows: an address and a time, and nothing of any row."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from django.core import signing

from core.durations import in_words
from mailqueue import clock
from mailqueue.forecast import wait_for

LIFETIME = timedelta(days=7)
SOON = 10


@dataclass(frozen=True)
class Ticket:
    email: str
    submitted_at: datetime
    is_essential: bool = False  # a reset's, which is shown once and never read back

    @classmethod
    def read(cls, text: str) -> Self | None:
        try:
            email, submitted_at = signing.loads(text, salt=__name__, max_age=LIFETIME)
        except signing.BadSignature:
            return None
        return cls(email, clock.at(submitted_at))

    def __str__(self) -> str:
        return signing.dumps([self.email, self.submitted_at.timestamp()], salt=__name__)

    def wait(self) -> float | None:
        domain = self.email.rpartition("@")[2]
        return wait_for(domain, self.submitted_at, is_essential=self.is_essential)

    def describe(self) -> dict[str, Any]:
        seconds = self.wait()
        if seconds is None:
            text = "Our mail is delayed right now. Yours is queued, and leaves as soon as it can."
        elif seconds >= SOON:
            text = f"It should arrive in about {in_words(round(seconds / 5) * 5)}."
        elif seconds or (clock.now() - self.submitted_at).total_seconds() < SOON:
            text = "It should arrive in a few seconds."
        else:
            text = "It should have arrived by now. Look in your spam folder too."
        # A long queue is asked less often, so those who wait do not slow it.
        again = 30 if seconds is None else min(60, max(SOON, round(seconds / 4)))
        return {"text": text, "seconds": seconds and round(seconds), "ask_again_in": again}
