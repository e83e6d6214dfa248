"""Runs an analyst's SQL in a child process that has no secrets, and limits on all it uses."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from analytics.query.events import Events
from analytics.query.slots import QueryError, query_slot
from analytics.query.views import readable_files, view_definitions
from ingestion.store import duck
from ingestion.store.files import path_of
from ingestion.store.models import EventFile

LONGEST_SQL = 1_000_000
LARGEST_RESULT_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[list[Any]]  # as JSON has them: times are ISO 8601 text
    was_cut: bool


def run_confined(sql: str, *, excerpts: bool, seconds: float | None = None) -> Result:
    """One SELECT on the current tenant's views. `seconds` can only shorten the deadline."""
    files = readable_files(excerpts=excerpts)
    definitions = view_definitions(files, excerpts=excerpts, people=True)
    with query_slot(time.monotonic() + _deadline(seconds)):
        return _run_child(sql, files, definitions, seconds, settings.SQL_MAX_ROWS)


def run_beside(events: Events, sql: str, *, max_rows: int, seconds: float | None = None) -> Result:
    """The same, on what `events` sees and in its slot."""
    return _run_child(sql, events.files, events.definitions_for(sql), seconds, max_rows)


def _deadline(seconds: float | None) -> float:
    return float(min(seconds or settings.SQL_DEADLINE_SECONDS, settings.SQL_DEADLINE_SECONDS))


def _run_child(
    sql: str,
    files: list[EventFile],
    definitions: dict[str, str],
    seconds: float | None,
    max_rows: int,
) -> Result:
    if len(sql) > LONGEST_SQL:
        raise QueryError(f"The query is over the limit of {LONGEST_SQL:,} characters.")
    seconds = _deadline(seconds)
    request = {
        "sql": sql,
        "configuration": duck.configuration(),
        "paths": [str(path_of(file)) for file in files],
        "definitions": list(definitions.values()),
        "seconds": seconds,
        "max_rows": max_rows,
        "max_bytes": LARGEST_RESULT_BYTES,
        "memory_mb": settings.QUERY_MEMORY_MB,
    }
    try:
        child = subprocess.run(
            [sys.executable, "-I", "-B", Path(__file__).with_name("confined_child.py")],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=seconds,
            env={},
            cwd="/",
        )
    except subprocess.TimeoutExpired:
        raise QueryError(
            f"The query was stopped after {seconds:g} seconds (SQL_DEADLINE_SECONDS)."
        ) from None
    if child.returncode:
        raise QueryError("The query was stopped, most likely for its memory (QUERY_MEMORY_MB).")
    *rows, ending = map(json.loads, child.stdout.splitlines())
    if "error" in ending:
        raise QueryError(ending["error"])
    return Result(ending["columns"], rows, ending["was_cut"])
