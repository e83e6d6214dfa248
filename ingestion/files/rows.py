"""Turns found messages into rows, on every core, in their order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ingestion.files.collector import OBJECTS_BETWEEN_COLLECTIONS
from ingestion.files.folders import Filing, filing_by_labels
from ingestion.files.walk import Found, Skipped
from ingestion.parsing.authentication import GOOGLE
from ingestion.parsing.dates import from_timestamp, parse_date
from ingestion.parsing.headers import read_headers
from ingestion.parsing.lockstep import Steps, in_lockstep
from ingestion.parsing.message import parse_in_steps
from ingestion.parsing.origin import Origin

MOST_WORKERS = 8  # one reader cannot feed more, and each takes about 60 MB
TASK_BYTES = 2**20
TASK_MESSAGES = 200
LARGE_MESSAGE_BYTES = 4 * 2**20  # from here, copies of a message in a worker would add up


@dataclass(frozen=True, slots=True)
class Options:
    trust: str | None
    own_domains: tuple[str, ...]
    hashing_key: bytes


class Placed(NamedTuple):
    found: Found
    mailbox: str
    filing: Filing


@dataclass(frozen=True, slots=True)
class LeftOut:
    kind: str  # "drafts" or "chats"


Outcome = dict[str, Any] | LeftOut | Skipped


def parse_all(entries: Iterable[Placed | Skipped], options: Options) -> Generator[Outcome]:
    """One outcome for each entry."""
    workers = min(_cores(), MOST_WORKERS)
    # Not forked: a fork would inherit the database connection, and with it the import's locks.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=_prepare_worker)
    is_alone = (
        multiprocessing.current_process().daemon
    )  # as a django-q2 worker: it may have no pool
    running: deque[Future[list[Outcome]]] = deque()
    try:
        for number, (task, size) in enumerate(_tasks(entries)):
            # A small import is over before a worker could start.
            if is_alone or number == 0 or size > TASK_BYTES + LARGE_MESSAGE_BYTES:
                running.append(Future())
                running[-1].set_result(_parse_task(task, options))
            else:
                running.append(pool.submit(_parse_task, task, options))
            while running and (len(running) > 3 * workers or running[0].done()):
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _tasks(entries: Iterable[Placed | Skipped]) -> Iterator[tuple[list[Placed | Skipped], int]]:
    task: list[Placed | Skipped] = []
    size = 0
    for entry in entries:
        task.append(entry)
        size += len(entry.found.message.content) if isinstance(entry, Placed) else 0
        if size >= TASK_BYTES or len(task) >= TASK_MESSAGES:
            yield task, size
            task, size = [], 0
    if task:
        yield task, size


def _parse_task(task: list[Placed | Skipped], options: Options) -> list[Outcome]:
    return in_lockstep(_parse(entry, options) for entry in task)


def _parse(entry: Placed | Skipped, options: Options) -> Steps[Outcome]:
    if isinstance(entry, Skipped):
        return entry
    found, filing, thread_id = entry.found, entry.filing, None
    content, full_size, from_line = found.message
    envelope_time = parse_date(from_line.decode("latin-1").split(" ", 2)[-1]) if from_line else None
    try:
        if found.is_takeout:
            headers = read_headers(content)
            thread_id = headers.first("x-gm-thrid")[:100] or None
            if "x-gmail-labels" in headers:
                filing = filing_by_labels(headers.first("x-gmail-labels"))
        # Gmail's chats pass through no server, so mail that did has a label of the user's own.
        if filing.folder == "chats" and "received" in read_headers(content):
            filing = filing._replace(folder="archive")
        if filing.is_left_out:
            return LeftOut(str(filing.folder))
        origin = Origin(
            mailbox=entry.mailbox,
            thread_id=thread_id,
            folder=filing.folder,
            labels=filing.labels,
            in_sent=filing.in_sent,
            # Takeout's envelope has Gmail's receive time; other programs write the time of saving.
            received_at=envelope_time
            if b"@xxx " in from_line and found.is_takeout
            else found.received_at,
            file_time=envelope_time or from_timestamp(found.modified) or datetime.now(UTC),
            full_size=full_size,
            trust=options.trust or (GOOGLE if found.is_takeout else None),
            own_domains=options.own_domains,
        )
        yield
        return (yield from parse_in_steps(content, origin, options.hashing_key))
    except Exception as error:  # one message must never stop the rest
        return Skipped(found.where, f"could not be parsed ({type(error).__name__})", True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _prepare_worker() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    _die_with_parent()


def _die_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends us
    threading.Thread(target=watch, daemon=True).start()
