import pytest

from core import encryption
from core.errors import UserError
from core.hostile_text import defang, reveal, spreadsheet_text


def test_hidden_characters_are_shown_and_emoji_are_not_broken():
    assert reveal("a\u202efdp.exe\x1b[2J p\u200day") == "a‹U+202E›fdp.exe‹U+001B›[2J p‹U+200D›ay"
    assert reveal("👩\u200d💻\n") == "👩\u200d💻\n"


def test_defang():
    assert defang("https://a.example/x.html") == "hxxps://a[.]example/x.html"


@pytest.mark.parametrize("text", ["=1+1", " +1", "-1", "@SUM(A1)", "\t=1"])
def test_formulas_stay_text(text):
    assert spreadsheet_text(text) == f"'{text}"


def test_a_new_first_key_still_reads_old_secrets(northwind, settings):
    key = northwind.hashing_key
    settings.ENCRYPTION_KEYS = ["a new key", *settings.ENCRYPTION_KEYS]
    encryption.check_keys()
    assert northwind.hashing_key == key


def test_commands_refuse_to_start_without_a_key_that_was_used(northwind, settings, command):
    settings.ENCRYPTION_KEYS = ["another key"]
    with pytest.raises(UserError, match="lacks the key with fingerprint"):
        command("detect", "northwind")
