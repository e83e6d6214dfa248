"""Puts a backup in place. Every check comes before the first change."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from analytics.alerts.api.feed import replay_every_feed
from config import data_dir
from config.ops.backups.dumps import load_database
from config.ops.backups.manifest import EVENTS, SECRETS, Manifest, read_manifest
from core import encryption
from core.errors import UserError
from ingestion.store.contents import Damaged, put_back
from tenants.accounts.models import User
from tenants.models import Organisation

OTHER_CLIENTS = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


def check_backup(folder: Path) -> Manifest:
    manifest, faults = read_manifest(folder), []
    for part, expected in manifest.parts.items():
        try:
            expected.require_at(folder / part)
        except Damaged as how:
            faults.append(f"{folder / part} {how}.")
    if faults:
        raise UserError("\n".join(["The backup is damaged.", *faults]))
    known = {".".join(key) for key in MigrationLoader(None).disk_migrations}
    if not known.issuperset(manifest.migrations):
        raise UserError(
            f"A newer Mailward ({manifest.version}) made this backup. Upgrade to restore it."
        )
    return manifest


def restore(folder: Path, *, replace: bool = False) -> Manifest:
    manifest = check_backup(folder)
    secrets = {
        name: (folder / part).read_text().strip()
        for part in manifest.under(SECRETS)
        if not os.environ.get(name := part.removeprefix(SECRETS).upper())
    }
    keys = data_dir.split_keys(secrets.get("ENCRYPTION_KEYS", "")) or settings.ENCRYPTION_KEYS
    if lacking := set(manifest.key_fingerprints) - set(map(encryption.fingerprint, keys)):
        raise UserError(
            f"The backup needs the encryption key with fingerprint {min(lacking)}. "
            "Add it to ENCRYPTION_KEYS."
        )
    _require_free_database(replace=replace)

    # Files first: until the database lists them they do not count, and do no harm.
    for part in manifest.under(EVENTS):
        key = part.removeprefix(EVENTS)
        with suppress(Damaged):
            manifest.parts[part].require_stored(key)
            continue
        put_back(key, folder / part)
    load_database(folder / manifest.dump)
    for name, secret in secrets.items():
        data_dir.replace_secret(settings.DATA_DIR, name, secret)
    settings.ENCRYPTION_KEYS = keys
    shutil.rmtree(settings.DATA_DIR / "cache", ignore_errors=True)
    connection.close()  # its prepared statements name tables that are gone
    call_command("migrate", verbosity=0, interactive=False)
    replay_every_feed()
    return manifest


def _require_free_database(*, replace: bool) -> None:
    with connection.cursor() as cursor:
        cursor.execute(OTHER_CLIENTS)
        if cursor.fetchone()[0]:
            raise UserError("The database is in use. Stop Mailward on every host first.")
    tables = set(connection.introspection.table_names())
    if tables and Organisation._meta.db_table not in tables:
        raise UserError("The database holds tables that are not Mailward's. Give it its own.")
    if tables and not replace and (Organisation.objects.exists() or User.objects.exists()):
        raise UserError(
            "The database already has organisations or users. To lose them, add --replace."
        )
