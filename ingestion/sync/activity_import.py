"""Imports exported sign-in and audit records. They get the ids that a sync would give them."""

import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ingestion.files.log_records import Record, Unreadable, read_records
from ingestion.parsing.charsets import storable
from ingestion.providers.base import Provider
from ingestion.providers.records import Row
from ingestion.providers.registry import provider_classes
from ingestion.store.compaction import compact
from ingestion.store.writing import writing
from ingestion.sync.jobs import describe_paths, running_job
from ingestion.sync.mail_import import BATCH_ROWS, FILES_BEFORE_COMPACTING, require_paths
from ingestion.sync.models import Job, SkippedFile
from tenants.audit.trail import audit

MOST_LISTED_FAILURES = 1_000


def import_activity(paths: list[Path]) -> Job:
    """Into the current tenant. A record that cannot be read is in the job, and stops nothing."""
    require_paths(paths)
    with running_job(uuid.uuid4().hex, describe_paths(paths)) as job:
        audit("activity.imported", target=job.source, job=job.pk)
        outcomes = _read(paths)
        while batch := list(islice(outcomes, BATCH_ROWS)):
            rows = [each for each in batch if isinstance(each, dict)]
            failures = [each for each in batch if isinstance(each, tuple)]
            with writing() as writer:
                masked = writer.screen.mask.text
                SkippedFile.objects.bulk_create(
                    SkippedFile(
                        job=job, path=masked(storable(where)), reason=reason, is_failure=True
                    )
                    for where, reason in failures[: max(0, MOST_LISTED_FAILURES - job.failed)]
                )
                stored = len(writer.add_activity(rows))
                job.count_written(len(rows), stored, writer.screen.counts)
                job.source = masked(job.source)
                job.failed += len(failures)
                job.save()
            compact(FILES_BEFORE_COMPACTING)
        compact()
        if not job.found:
            job.error = "No records were found."
    return job


def _read(paths: list[Path]) -> Iterator[Row | tuple[str, str]]:
    """A row, or a place and what is wrong there."""
    providers = list(provider_classes().values())
    for path in paths:
        inside = (each for each in path.rglob("[!.]*") if each.is_file())
        for file in sorted(inside) if path.is_dir() else [path]:
            for entry in read_records(file):
                rows = _rows(entry, providers) if isinstance(entry, Record) else entry
                if isinstance(rows, Unreadable):
                    yield f"{file}, line {rows.line}" if rows.line else str(file), rows.reason
                else:
                    yield from rows


def _rows(record: Record, providers: list[type[Provider]]) -> list[Row] | Unreadable:
    for provider in providers:
        try:
            if (rows := provider.read_record(record.fields)) is not None:
                return rows or Unreadable(record.line, "a record has no events")
        except (ValueError, RecursionError) as problem:
            return Unreadable(record.line, f"a record cannot be read: {problem}")
    return Unreadable(record.line, "it is not a sign-in or audit record of a known kind")
