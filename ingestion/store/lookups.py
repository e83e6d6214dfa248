"""What the store already holds, asked by a writer under its lock."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from ingestion.parsing.identity import id_hash
from ingestion.store.files import listed_files, scan
from ingestion.store.keys import files_holding
from ingestion.store.models import EventFile
from ingestion.store.tables import ACTIVITY, EMAILS, TWINS, Table

if TYPE_CHECKING:
    from ingestion.store.duck import Connection

Connect = Callable[[], "Connection"]  # most writes never need DuckDB

FROM_FILES = "file"
MOVES_LOG = "mailbox"


class Place(NamedTuple):
    email_id: str
    folder: str | None
    is_gone: bool = False


def files_with(table: Table, ids: Collection[str]) -> list[EventFile]:
    """Those that may hold any of them. Nearly always, they do."""
    if not ids:
        return []
    return files_holding(listed_files().filter(table=table.name), list(map(id_hash, ids)))


def by_id(
    connect: Connect,
    table: Table,
    ids: Collection[str],
    column: str = "id",
    files: list[EventFile] | None = None,
) -> dict[str, Any]:
    """One column of those that are stored."""
    if not (files := files or files_with(table, ids)):
        return {}
    connection = connect()
    _register(connection, "wanted", id=list(ids), id_hash=list(map(id_hash, ids)))
    candidates = f"FROM {scan(table, files)} SEMI JOIN wanted USING (id_hash)"
    found = dict(connection.execute(f"SELECT id, {column} {candidates}").fetchall())
    return {each: found[each] for each in ids if each in found}


def find_twins(connect: Connect, rows: list[dict[str, Any]]) -> dict[str, str]:
    """For each new row, the stored one that is the same copy but came the other way: from a file
    instead of a provider, or the reverse. A stored row stands for one other at most."""
    if not rows:
        return {}
    connection = connect()
    _register(connection, "prints", fingerprint=[row["fingerprint"] for row in rows])
    files = list(listed_files())
    unclaimed = defaultdict(list)
    for email_id, *key in connection.execute(
        f"""
        SELECT id, mailbox, fingerprint, source = '{FROM_FILES}'
        FROM {scan(EMAILS, files)} SEMI JOIN prints USING (fingerprint)
        ANTI JOIN (SELECT email_id AS id FROM {scan(TWINS, files)}) USING (id)
        ORDER BY id
        """
    ).fetchall():
        unclaimed[tuple(key)].append(email_id)
    return {
        row["id"]: others.pop()
        for row in rows
        if (others := unclaimed[row["mailbox"], row["fingerprint"], row["source"] != FROM_FILES])
    }


def whereabouts(connect: Connect, ids: Collection[str]) -> dict[str, Place]:
    """Where each stored message was last known to be. Its row never changes; moves are events."""
    twins = by_id(connect, TWINS, ids, "email_id")
    email_ids = {each: twins.get(each, each) for each in ids}
    folders = by_id(connect, EMAILS, set(email_ids.values()), "folder")
    if not folders:
        return {}
    places = {email_id: Place(email_id, folder) for email_id, folder in folders.items()}
    connection = connect()
    _register(connection, "stored", email_id=list(folders))
    for email_id, parameters in connection.execute(
        f"""
        SELECT email_id, arg_max(parameters, (batch, occurred_at))
        FROM {scan(ACTIVITY, listed_files())} SEMI JOIN stored USING (email_id)
        WHERE log = '{MOVES_LOG}' GROUP BY email_id
        """
    ).fetchall():
        folder = json.loads(parameters)["to"]
        places[email_id] = Place(email_id, folder, is_gone=folder is None)
    return {each: places[email_id] for each, email_id in email_ids.items() if email_id in places}


def _register(connection: "Connection", name: str, **columns: list[Any]) -> None:
    import pyarrow

    connection.register(name, pyarrow.table(columns))
