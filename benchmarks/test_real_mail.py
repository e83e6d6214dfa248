"""The checks on public mail that are too long for the suite.

scripts/test -s benchmarks/test_real_mail.py
"""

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


def test_ten_kills_change_nothing(installation):
    assert_kills_change_nothing(installation, real_mail("enron-inboxes"), kills=10)
