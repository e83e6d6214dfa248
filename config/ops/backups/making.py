"""Backs up a running installation. The list of event files and the cursors share one snapshot."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from config import data_dir
from config.ops.backups.dumps import dump_database
from config.ops.backups.manifest import EVENTS, NAME, PART, SECRETS, Manifest, read_manifest
from core.durable_files import replacing
from core.encryption import check_keys
from core.errors import UserError
from ingestion.store.contents import Contents, Damaged
from ingestion.store.files import storage
from ingestion.store.garbage import keeping_every_file

# Not through the models, so that a new release can back up what it has yet to migrate.
LISTED_FILES = """
    SELECT organisation_id || '/' || name, size, coalesce(to_jsonb(file) ->> 'sha256', '')
    FROM store_eventfile file WHERE replaced_at IS NULL
"""
FIRST_MIGRATED_AT = "SELECT extract(epoch FROM min(applied))::text FROM django_migrations"


class Made(NamedTuple):
    manifest: Manifest
    copied: int  # the other event files were there from the last time


def back_up(folder: Path, *, with_secrets: bool = True) -> Made:
    """An earlier backup in `folder` stays whole until this one is."""
    if "store_eventfile" not in connection.introspection.table_names():
        raise UserError("The database is empty. Are DATA_DIR and DATABASE_URL right?")
    with keeping_every_file():
        [(installation,)] = _rows(FIRST_MIGRATED_AT)
        _require_ours(folder, installation)
        if with_secrets or (folder / SECRETS / "encryption_keys").exists():
            check_keys()  # or the last copy of a lost key would be replaced or pruned
        if (folder / NAME).exists() and _rows(LISTED_FILES) and not any(storage().folders()):
            raise UserError(
                "The store holds no file at all. Is EVENT_STORE right, and its disk mounted? "
                f"The backup in {folder} is as it was."
            )
        dump = f"database-{uuid.uuid4().hex}.dump"
        with transaction.atomic(durable=True), replacing(folder / dump) as file:
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            made_at, [(snapshot,)] = timezone.now(), _rows("SELECT pg_export_snapshot()")
            listed = {key: Contents(size, sha256) for key, size, sha256 in _rows(LISTED_FILES)}
            migrations = _rows("SELECT app || '.' || name FROM django_migrations ORDER BY 1")
            fingerprints = _rows("SELECT fingerprint FROM core_keyfingerprint")
            dump_database(snapshot, file)

        parts, left_out, copied = {dump: _contents_at(folder / dump)}, [], 0
        for key, expected in listed.items():
            part = EVENTS + key
            with suppress(Damaged):
                parts[part] = expected.require_at(folder / part)
                continue
            try:
                with replacing(folder / part) as file:
                    parts[part] = expected.require_stored(key, copy_to=file)
                copied += 1
            except Damaged:
                left_out.append(key)
        parts |= _copy_secrets(folder) if with_secrets else {}

        manifest = Manifest(
            made_at=made_at.isoformat(timespec="seconds"),
            version=version("mailward"),
            installation=installation,
            migrations=[name for (name,) in migrations],
            key_fingerprints=[each for (each,) in fingerprints],
            parts=parts,
            left_out=left_out,
        )
        manifest.save(folder)
        _prune(folder, manifest)
    return Made(manifest, copied)


def _require_ours(folder: Path, installation: str) -> None:
    """Or the nightly job of a new, empty installation would replace the backup that it needs."""
    if (folder / NAME).exists():
        if read_manifest(folder).installation != installation:
            raise UserError(
                f"{folder} holds the backup of another installation. Restore it, or choose "
                "another folder."
            )
    elif any(not _is_part(folder, path) for path in _files_in(folder)):
        raise UserError(f"{folder} holds other files. Choose an empty folder, or a new one.")


def _copy_secrets(folder: Path) -> dict[str, Contents]:
    parts = {}
    for name, secret in data_dir.generated_secrets(settings.DATA_DIR).items():
        part = SECRETS + name.lower()
        with replacing(folder / part) as file:
            file.write(f"{secret}\n".encode())
        parts[part] = _contents_at(folder / part)
    return parts


def _prune(folder: Path, manifest: Manifest) -> None:
    for path in _files_in(folder):
        part = path.relative_to(folder).as_posix()
        # They may hold the only copy of the rows that were left out.
        may_mend = manifest.left_out and part.startswith(EVENTS)
        if _is_part(folder, path) and part not in manifest.parts and not may_mend:
            path.unlink()


def _files_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if not path.is_dir())


def _is_part(folder: Path, path: Path) -> bool:
    name = path.relative_to(folder).as_posix().removesuffix(".part")
    return bool(PART.fullmatch(name)) or path.name == f"{NAME}.part"


def _contents_at(path: Path) -> Contents:
    with path.open("rb") as file:
        return Contents.of(file)


def _rows(sql: str) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())
