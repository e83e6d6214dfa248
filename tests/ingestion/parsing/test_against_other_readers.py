"""A share of the real mail. `benchmarks/test_real_mail.py` compares all of it."""

import pytest

from tests.support.files import members, real_mail
from tests.support.other_readers import (
    beside_stalwart,
    beside_the_standard_library,
    single_messages,
    unexplained,
)


@pytest.mark.parametrize(
    ("archive", "every"), [("enron-inboxes", 20), ("modern-list", 10), ("mime-fixtures", 1)]
)
def test_the_standard_library_agrees(archive, every):
    messages = single_messages(archive)[::every]
    assert len(messages) > 100
    assert unexplained(beside_the_standard_library(messages)) == set()


def test_stalwart_s_expected_output_agrees():
    kinds, compared = beside_stalwart(members(real_mail("mime-fixtures")))
    assert (unexplained(kinds), compared) == (set(), 84)
