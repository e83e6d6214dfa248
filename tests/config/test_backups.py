import json
import threading

import pytest
from django.db import connection

from analytics.alerts.api.feed import read_page
from config.ops.backups import making
from config.ops.backups.manifest import NAME, read_manifest
from core.encryption import encrypt
from core.errors import UserError
from ingestion.keeping.models import Retention
from ingestion.store.compaction import compact
from ingestion.store.files import listed_files, path_of
from ingestion.store.garbage import collect_garbage
from ingestion.store.models import Batch
from ingestion.store.tables import EMAILS
from ingestion.store.writing import writing
from tenants.models import Organisation
from tenants.scope import scope
from tests.support.alerts import live_alert
from tests.support.factories import OrganisationFactory
from tests.support.mail import message, store
from tests.support.vendors import rows

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def folder(tenant, settings, tmp_path):
    """Where to back up a tenant that has one message, in a store of its own."""
    settings.EVENT_STORE, settings.REPLACED_FILE_GRACE_HOURS = tmp_path / "events", 0
    store(message(subject="First"))
    return tmp_path / "backup"


def subjects():
    return [each for (each,) in rows("SELECT subject FROM emails ORDER BY ALL")]


def edit_manifest(folder, **changes):
    path = folder / NAME
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_what_is_written_and_compacted_meanwhile_leaves_the_backup_whole(
    folder, tenant, command, monkeypatch, settings
):
    def meanwhile():
        with scope(tenant):
            store(message(subject="Meanwhile"))
            compact(min_files=2)
            collect_garbage()
        connection.close()

    def dump_late(*arguments, dump=making.dump_database):
        (writer := threading.Thread(target=meanwhile)).start()
        writer.join()
        dump(*arguments)

    monkeypatch.setattr(making, "dump_database", dump_late)
    live_alert()
    command("backup", folder)
    assert subjects() == ["First", "Meanwhile"]
    live_alert()
    cursor = read_page("", 10).cursor

    with pytest.raises(UserError, match="--replace"):
        command("restore", folder)
    settings.EVENT_STORE = folder.with_name("another store")
    assert "agree" in command("restore", folder, "--replace")
    assert (subjects(), Batch.objects.filter(table="emails").count()) == (["First"], 1)
    after = live_alert()
    assert after in [alert for _, alert in read_page(cursor, 10).entries]


def test_the_next_backup_copies_only_what_is_new_and_drops_what_is_gone(folder, command):
    assert "2, of which 2 are new" in command("backup", folder)
    store(message())
    next(folder.rglob("emails-*")).write_bytes(b"rotted")
    assert "4, of which 3 are new" in command("backup", folder)
    compact(min_files=2)
    assert "without your ENCRYPTION_KEYS" in command("backup", folder, "--no-secrets")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {str(path.relative_to(folder)) for path in files} == {NAME, *read_manifest(folder).parts}
    assert (len(files), {path.stat().st_mode & 0o77 for path in files}) == (4, {0})


def test_a_backup_that_fails_leaves_the_last_one_whole(folder, command, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    command("backup", folder)
    store(message())
    compact(min_files=2)
    monkeypatch.setattr(making, "_copy_secrets", fill_the_disk)
    with pytest.raises(UserError, match="No space left"):
        command("backup", folder)
    assert "as it was written" in command("restore", folder, "--check")


@pytest.mark.parametrize("setting", ["ENCRYPTION_KEYS", "EVENT_STORE"])
def test_a_lost_key_or_store_does_not_spoil_the_last_backup(folder, command, settings, setting):
    encrypt(b"a credential")
    command("backup", folder)
    before = read_manifest(folder)
    wrong = {"ENCRYPTION_KEYS": ["generated just now"], "EVENT_STORE": folder.with_name("empty")}
    setattr(settings, setting, wrong[setting])
    for options in ([], ["--no-secrets"]):
        with pytest.raises(UserError, match=setting):
            command("backup", folder, *options)
    assert read_manifest(folder) == before


@pytest.mark.parametrize("merged_since", [False, True])
def test_a_backup_mends_a_damaged_file(folder, command, merged_since):
    store(message(subject="Second"))
    command("backup", folder)
    if merged_since:
        compact(min_files=2)
    path_of(listed_files().filter(table="emails").first()).write_bytes(b"cut")
    if merged_since:
        with pytest.raises(UserError, match="were left out"):
            command("backup", folder)
    said = command("verify", "--mend", "--from", folder)
    assert ("The backup had 2 of them" if merged_since else "or the backup: 1") in said
    assert subjects() == ["First", "Second"]
    assert rows("SELECT count(*) FROM excerpts") == [(2,)]


def test_expired_rows_of_a_backup_do_not_pass_for_the_lost_ones(folder, command):
    command("backup", folder)
    Retention.objects.create(events=7)
    with writing() as writer:
        writer.remove(EMAILS, [each for (each,) in rows("SELECT id FROM emails")])
    store(message(subject="Since"))
    path_of(listed_files().get(table="emails")).unlink()
    assert "import those again" in command("verify", "--mend", "--from", folder)


def test_a_restore_names_the_files_of_an_organisation_that_it_dropped(folder, command):
    command("backup", folder)
    with scope(later := OrganisationFactory(slug="later")):
        store(message())
    assert f"{later.pk} holds events of no organisation" in command("restore", folder, "--replace")


def test_nothing_else_is_overwritten(folder, command, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="holds other files"):
        command("backup", tmp_path)
    command("backup", folder)
    edit_manifest(folder, installation="1")
    with pytest.raises(UserError, match="another installation"):
        command("backup", folder)


def test_a_restore_that_cannot_succeed_changes_nothing(folder, command):
    def refusal():
        with pytest.raises(UserError) as caught:
            command("restore", folder, "--replace")
        (folder / NAME).write_text(sound)
        return str(caught.value)

    command("backup", folder)
    OrganisationFactory(slug="later")
    sound, dump = (folder / NAME).read_text(), read_manifest(folder).dump
    for changes, cause in [
        ({"format": 2}, "A newer Mailward"),
        ({"migrations": ["store.9999_future"]}, "A newer Mailward"),
        ({"key_fingerprints": ["feed"]}, "key with fingerprint feed"),
        ({"parts": {dump: [0], "../../outside": [0]}}, "is damaged"),
    ]:
        edit_manifest(folder, **changes)
        assert cause in refusal()
    (folder / NAME).unlink()
    assert "no finished backup" in refusal()
    other = connection.copy()
    other.ensure_connection()
    assert "in use" in refusal()
    other.close()

    half = (folder / dump).read_bytes()[:-200]
    (folder / dump).write_bytes(half)
    assert f"{dump} has {len(half):,} bytes" in refusal()
    edit_manifest(folder, parts={dump: [len(half)]})  # so that it fails only while loading
    assert "pg_restore" in refusal()
    assert Organisation.objects.filter(slug="later").exists()
