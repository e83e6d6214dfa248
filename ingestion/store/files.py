"""The only code that knows where an event file lives."""

import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from core.errors import UserError
from ingestion.store.duck import literal
from ingestion.store.models import EventFile
from ingestion.store.tables import FORMAT_VERSION, Table
from tenants.scope import current_tenant

if TYPE_CHECKING:
    from ingestion.store.duck import Connection

ROW_GROUP_ROWS = 32_768
ROW_GROUP_BYTES = 48 * 2**20  # each thread holds a few in memory while it writes


def listed_files() -> QuerySet[EventFile]:
    return EventFile.objects.filter(replaced_at=None).order_by("latest", "id")


def path_of(file: EventFile) -> Path:
    return _tenant_folder() / file.name


def scan(table: Table, files: Iterable[EventFile]) -> str:
    """SQL for the rows of those `files` that hold `table`, with today's columns."""
    paths = []
    for file in files:
        if file.table == table.name:
            if file.format_version > FORMAT_VERSION:
                raise UserError("A newer Mailward wrote this event store. Upgrade to read it.")
            paths.append(literal(path_of(file)))
    if not paths:
        nulls = ", ".join(f'NULL::{type_} AS "{name}"' for name, type_ in table.columns.items())
        return f"(SELECT {nulls} WHERE false)"
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{type_}', default_value: NULL}}"
        for name, type_ in table.columns.items()
    )
    return (
        f"read_parquet([{', '.join(paths)}], schema = MAP {{{schema}}}, hive_partitioning = false)"
    )


def write_file(connection: "Connection", table: Table, query: str, width: int) -> EventFile | None:
    """Put `query`'s rows on disk for good, in time order. They count once the result is saved."""
    import duckdb

    file = EventFile(
        table=table.name,
        name=f"{table.name}-{uuid.uuid4().hex}.parquet",
        format_version=FORMAT_VERSION,
        width=width,
    )
    path = path_of(file)
    group_rows = min(ROW_GROUP_ROWS, 1 + ROW_GROUP_BYTES // width)
    try:
        for folder in (path.parent.parent, path.parent):
            if not folder.exists():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _fsync(folder.parent)
        connection.execute(
            f"""
            COPY (FROM ({query}) ORDER BY {table.time_column}) TO {literal(path)} (
                FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {group_rows},
                KV_METADATA {{mailward_format: '{FORMAT_VERSION}'}}
            )
            """
        )
        _fsync(path)
        _fsync(path.parent)
    except (OSError, duckdb.IOException) as error:
        with suppress(OSError):
            path.unlink()
        raise UserError(f"Cannot write to the event store: {error}") from error

    [(file.rows, earliest, latest)] = connection.execute(
        f"SELECT count(*), min({table.time_column}), max({table.time_column}) "
        f"FROM {scan(table, [file])}"
    ).fetchall()
    if not file.rows:
        path.unlink()
        return None
    file.earliest, file.latest = earliest.replace(tzinfo=UTC), latest.replace(tzinfo=UTC)
    file.size = path.stat().st_size
    return file


def collect_garbage() -> None:
    """Delete replaced files, and those that a crash left unlisted, once nobody can need them."""
    grace = timedelta(hours=settings.REPLACED_FILE_GRACE_HOURS)
    for file in EventFile.objects.filter(replaced_at__lt=timezone.now() - grace):
        path_of(file).unlink(missing_ok=True)
        file.delete()
    # However short the grace, a file that a running compaction has yet to list must survive.
    long_ago = time.time() - max(grace, timedelta(hours=1)).total_seconds()
    known = set(EventFile.objects.values_list("name", flat=True))
    for path in _tenant_folder().glob("*.parquet"):
        with suppress(FileNotFoundError):
            if path.name not in known and path.stat().st_mtime < long_ago:
                path.unlink()


def _tenant_folder() -> Path:
    return Path(settings.EVENT_STORE) / str(current_tenant().pk)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
