import json

from django.db import connection

from mailqueue.models import Mail, Receiver
from tenants.accounts.models import User
from tests.support.installation import wait_until
from tests.support.rehearsal import Scratch


def test_a_rehearsal_copies_the_limits_and_touches_nothing_real(transactional_db, smtp, tmp_path):
    smtp.channel(name="second", per_second=20, overflow_after=None)
    Receiver.objects.update_or_create(name="gmail", defaults={"per_hour": 3})
    database = connection.settings_dict
    env = {
        "DATABASE_URL": f"postgres://{database['USER']}@/{database['NAME']}?host={database['HOST']}",
        "EMAIL_URL": smtp.url,
        "EMAIL_WARM_UP": "4",
        "SIGNUP_MODE": "paused",
    }
    flags = ("--signups", 12, "--minutes", 0.02, "--share", "gmail=33", "--json")
    with Scratch(tmp_path) as scratch:
        process = scratch.start(*flags, until="Starting", env=env)
        assert scratch.processes()
        output, errors = process.communicate()
        assert scratch.leftovers() == []
        assert not scratch.installation.data_dir.exists()

    assert process.returncode == 1
    assert "0 signups failed, and 1 mails were unsent" in errors
    report = json.loads(output)
    sent = {each["name"]: each["sent"] for each in report["mail"]["channels"]}
    assert (report["http"]["accepted"], sent) == (12, {"EMAIL_URL": 4, "second": 7})
    assert report["forecast"]["bottleneck"]["kind"] == "receiver"
    assert (smtp.sessions, User.objects.count(), Mail.objects.count()) == (0, 0, 0)


def test_nothing_outlives_a_killed_rehearsal(tmp_path):
    with Scratch(tmp_path) as scratch:
        process = scratch.start(until="throw-away database")
        wait_until(lambda: list(scratch.folder.glob("*/postgres/.s.PGSQL.5432")))
        process.kill()
        process.communicate()
        scratch.await_nothing_left()
