"""Caps how many queries run at once on this host, since each may take its full memory."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from core.errors import UserError


class QueryError(UserError):
    pass


@contextmanager
def query_slot(give_up_at: float) -> Iterator[None]:
    folder = Path(settings.DATA_DIR) / "run"
    while True:
        for number in range(settings.CONCURRENT_QUERIES):
            with (folder / f"query-{number}.lock").open("w") as slot:
                try:
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield
                return
        if time.monotonic() > give_up_at:
            raise QueryError("Too many queries are running (CONCURRENT_QUERIES). Try again.")
        time.sleep(0.02)
