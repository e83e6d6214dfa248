"""Bytes to text, when the label is missing, old or wrong."""

import codecs
from functools import lru_cache

from ingestion.parsing.defects import Defect

# Mail programs write the name of a charset and then use its Windows superset.
_SUPERSETS = {
    "ascii": "utf-8",
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "tis-620": "cp874",
}
_LABELS_PYTHON_LACKS = {
    "cp-850": "cp850",
    "iso-8859-6-i": "iso8859-6",
    "iso-8859-8-i": "iso8859-8",
    "windows-874": "cp874",
    "win-1251": "cp1251",
}
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined"}
# With every encoding that it knows, chardet takes short Western names for Baltic or Greek.
_LIKELY = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "koi8-r", "cp866"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "cp949", "gb18030", "big5"),
)


def guess_charset(data: bytes) -> str:
    import chardet  # slow to load, and most mail never needs it

    guesses = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_LIKELY, compat_names=False
    )
    # A few accented letters fit many code pages, so a close call goes to the commonest.
    close = [g["encoding"] for g in guesses if g["confidence"] >= 0.7 * guesses[0]["confidence"]]
    return "cp1252" if "cp1252" in close else close[0] or "cp1252"


@lru_cache(maxsize=256)
def codec_for(label: str) -> str | None:
    label = label.strip("\"' ").lower().removeprefix("x-")
    try:
        name = codecs.lookup(_LABELS_PYTHON_LACKS.get(label, label)).name
        b"    ".decode(name, "ignore")  # refuses codecs such as zlib
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def decode(data: bytes, label: str | None, defects: set[Defect]) -> str:
    codec = codec_for(label or "utf-8")
    try:
        return storable(data.decode(codec or "utf-8"))
    except UnicodeError:
        defects.add(Defect.WRONG_CHARSET)
    text = data.decode(codec or "utf-8", "replace")
    damaged = text.count("\ufffd")
    intact = len(text) - len(text.encode("ascii", "ignore")) - damaged
    if damaged > intact and codec in (None, "utf-8"):
        text = data.decode(guess_charset(data[:20_000]), "replace")
    return storable(text)


def storable(text: str) -> str:
    """Valid UTF-8 without NUL, as Parquet and PostgreSQL need it."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", "") if "\0" in text else text
