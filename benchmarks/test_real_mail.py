"""The checks on public mail that are too long for the suite.

scripts/test -s benchmarks/test_real_mail.py
"""

import json
import time

import pytest

from tests.support.files import members, real_mail
from tests.support.killing import assert_kills_change_nothing
from tests.support.other_readers import (
    beside_stalwart,
    beside_the_standard_library,
    single_messages,
    unexplained,
)


def show(title, kinds):
    print(f"\n{title}", *(f"\n  {count} {kind}" for kind, count in kinds.most_common()))


@pytest.mark.parametrize(
    ("archive", "count"),
    [("enron-inboxes", 12_047), ("modern-list", 1_898), ("mime-fixtures", 128)],
)
def test_the_standard_library_agrees(archive, count):
    messages = single_messages(archive)
    kinds = beside_the_standard_library(messages)
    show(f"{archive}, {len(messages):,} messages:", kinds)
    assert (unexplained(kinds), len(messages)) == (set(), count)


def test_stalwart_agrees():
    kinds, compared = beside_stalwart(members(real_mail("mime-fixtures")))
    show(f"Stalwart, {compared} messages:", kinds)
    assert unexplained(kinds) == set()


@pytest.mark.parametrize(
    ("archive", "messages", "mailboxes"), [("enron-inboxes", 12_047, 27), ("modern-list", 1_898, 1)]
)
def test_it_imports_whole_and_once(installation, archive, messages, mailboxes):
    installation.run("migrate")
    installation.run("create_tenant", archive, "--domain", "enron.com")
    for stored in (messages, 0):
        started = time.monotonic()
        counts = json.loads(installation.run("import_mail", archive, real_mail(archive), "--json"))
        print(f"\n{archive}: stored {counts['stored']:,} in {time.monotonic() - started:.0f} s")
        assert (counts["found"], counts["stored"], counts["failed"]) == (messages, stored, 0)
    sql = "SELECT count(*) AS messages, count(DISTINCT mailbox) AS mailboxes FROM emails"
    assert installation.query(archive, sql) == [{"messages": messages, "mailboxes": mailboxes}]


def test_ten_kills_change_nothing(installation):
    assert_kills_change_nothing(installation, real_mail("enron-inboxes"), kills=10)
