"""Runs an analyst's SQL in a child process that has no secrets, and limits on all it uses."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from analytics.query.slots import QueryError, query_slot
from analytics.query.views import view_definitions
from ingestion.store import duck
from ingestion.store.files import listed_files, path_of
from ingestion.store.tables import EXCERPTS

LONGEST_SQL = 1_000_000
LARGEST_RESULT_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[list[Any]]  # as JSON has them: times are ISO 8601 text
    was_cut: bool


def run_confined(sql: str, *, excerpts: bool, seconds: float | None = None) -> Result:
    """One SELECT on the current tenant's views. `seconds` can only shorten the deadline."""
    if len(sql) > LONGEST_SQL:
        raise QueryError(f"The query is over the limit of {LONGEST_SQL:,} characters.")
    seconds = min(seconds or settings.SQL_DEADLINE_SECONDS, settings.SQL_DEADLINE_SECONDS)
    # A file that the child may open can be read past its view, so leave out the files too.
    files = [file for file in listed_files() if excerpts or file.table != EXCERPTS.name]
    request = {
        "sql": sql,
        "configuration": duck.configuration(),
        "paths": [str(path_of(file)) for file in files],
        "definitions": list(view_definitions(files, excerpts=excerpts, people=True).values()),
        "seconds": seconds,
        "max_rows": settings.SQL_MAX_ROWS,
        "max_bytes": LARGEST_RESULT_BYTES,
        "memory_mb": settings.QUERY_MEMORY_MB,
    }
    with query_slot(time.monotonic() + seconds):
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
