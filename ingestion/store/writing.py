"""Stores each event exactly once, whatever is repeated and whenever a process dies."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.utils import timezone

from core.locks import lock_until_commit
from ingestion.store import duck
from ingestion.store.files import listed_files, scan, write_file
from ingestion.store.models import Batch, EventFile
from ingestion.store.tables import EMAILS, EXCERPTS, Table
from tenants.scope import current_tenant

if TYPE_CHECKING:
    import pyarrow

Row = dict[str, Any]


def lock_store() -> None:
    """Until this transaction ends, nobody else changes the tenant's list of files."""
    lock_until_commit(f"store {current_tenant().pk}")


@contextmanager
def writing() -> Iterator["Writer"]:
    """One transaction. Move cursors inside it: they commit with the rows, or neither does."""
    with duck.connect() as connection, transaction.atomic():
        lock_store()
        yield Writer(connection)


class Writer:
    def __init__(self, connection: "duck.Connection") -> None:
        self._connection = connection

    def add_emails(self, rows: Iterable[Row], *, replace: bool = False) -> int:
        """Rows as the parser gives them. Returns how many were stored."""
        stored = self.add(EMAILS, rows, replace=replace)
        if replace:
            self._remove(EXCERPTS, stored)
        if current_tenant().keeps_excerpts:
            self._append(EXCERPTS, [row for row in stored if row.get("excerpt")])
        return len(stored)

    def add(self, table: Table, rows: Iterable[Row], *, replace: bool = False) -> list[Row]:
        """Returns the rows that were stored: the new ones, or with `replace` all of them."""
        by_id: dict[str, Row] = {}
        for row in rows:
            by_id.setdefault(row["id"], row)
        if replace:
            self._remove(table, list(by_id.values()))
        else:
            for known_id in self._stored_ids(table, listed_files(), list(by_id.values())):
                del by_id[known_id]
        fresh = list(by_id.values())
        self._append(table, fresh)
        return fresh

    def _append(self, table: Table, rows: list[Row]) -> None:
        if not rows:
            return
        earliest = min(row[table.time_column] for row in rows).astimezone(UTC)
        batch = Batch.objects.create(table=table.name, rows=len(rows), earliest=earliest)
        incoming = self._to_arrow(table, rows)
        self._connection.register("incoming", incoming)
        query = f"SELECT * REPLACE ({batch.pk}::BIGINT AS batch) FROM incoming"
        if file := write_file(self._connection, table, query, incoming.nbytes // len(rows)):
            file.save()

    def _remove(self, table: Table, rows: list[Row]) -> None:
        for file in listed_files().filter(table=table.name):
            if self._stored_ids(table, [file], rows):
                query = f"FROM {scan(table, [file])} ANTI JOIN wanted USING (id)"
                if rewritten := write_file(self._connection, table, query, file.width):
                    rewritten.save()
                file.replaced_at = timezone.now()
                file.save()

    def _stored_ids(self, table: Table, files: Iterable[EventFile], rows: list[Row]) -> set[str]:
        import pyarrow

        if not rows:
            return set()
        keys = {name: [row[name] for row in rows] for name in ("id", "id_hash")}
        self._connection.register("wanted", pyarrow.table(keys))
        source = scan(table, files)
        # The integers find the candidates, and the ids are read only if there are any.
        candidates = f"FROM {source} SEMI JOIN wanted USING (id_hash)"
        if not self._connection.execute(f"SELECT 1 {candidates} LIMIT 1").fetchall():
            return set()
        found = self._connection.execute(f"SELECT id {candidates}").fetchall()
        return {each for (each,) in found}.intersection(keys["id"])

    def _to_arrow(self, table: Table, rows: list[Row]) -> "pyarrow.Table":
        import pyarrow

        schema = self._connection.sql(f"FROM {scan(table, [])}").to_arrow_table().schema
        return pyarrow.Table.from_pylist(rows, schema)
