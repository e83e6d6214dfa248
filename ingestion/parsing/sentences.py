"""Text in the form that word lists are matched against: folded words, one space apart.

A sentence's end and a pause are the words "." and ",", and every currency sign is "$".
"""

import re
import string
import unicodedata
from collections.abc import Callable

from ingestion.parsing.confusables import fold

Folding = Callable[[str], str]

SEAM = ", ,"  # where two sentences were joined

# Format characters, marks and fillers that draw nothing, as the inside of a regex class.
INVISIBLE = (
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e01ef"
)

_IS_INVISIBLE = re.compile(f"[{INVISIBLE}]")
_PADDING = re.compile(rf"(?<![\w{INVISIBLE}])[{INVISIBLE}]++|(?<=\w)[{INVISIBLE}]++(?!\w)")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f](?: ?[^\x00-\x7f])*+")
_URL = re.compile(r"://\S+")
_IGNORED = bytes(set(string.punctuation.encode()) - set(b".!?;,:$")) + bytes(range(32))
_MARKS = bytes.maketrans(b"!?;:" + _IGNORED, b"...," + b" " * len(_IGNORED))
_KEEP_SET_ASIDE = bytes.maketrans(b".,\1\2", b"  .,")
_LAST_ACCENTED_LATIN = "\u024f"


class _Table(dict[int, str]):
    def __init__(self, fold_letter: Folding) -> None:
        self.fold_letter = fold_letter

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "Sc":
            self[code] = "$"
        elif category[0] in "LMN" or category == "Cf" or fold(character).isalpha():
            self[code] = self.fold_letter(character)
        else:
            self[code] = {"–": "-", "—": "-", "…": "."}.get(character, " ")
        return self[code]

    def apply(self, text: str) -> str:
        if text.isascii():
            return text
        return _BEYOND_ASCII.sub(lambda run: run[0].translate(self), text)


def _without_accents(letter: str) -> str:
    if _IS_INVISIBLE.match(letter):
        return letter
    if letter <= _LAST_ACCENTED_LATIN:
        return fold(letter)
    parts = unicodedata.normalize("NFKD", letter).lower()
    return "".join(part for part in parts if unicodedata.category(part) != "Mn")


_UNMASKED = _Table(lambda letter: "" if _IS_INVISIBLE.match(letter) else fold(letter))
_AS_WRITTEN = _Table(_without_accents)


def unmasked(text: str) -> str:
    """As a person reads it, through look-alike letters and invisible characters."""
    return _UNMASKED.apply(text)


def as_written(text: str) -> str:
    """With any disguise left on: only accents, and invisible characters between words, go."""
    return _AS_WRITTEN.apply(_PADDING.sub("", text))


def words(text: str, folding: Folding) -> bytes:
    marked = f"{folding(text)} ".encode().lower().replace(b" - ", b", ").translate(_MARKS)
    # Only a mark before a space counts, which leaves out those in 9,400.00 and example.com.
    marked = marked.replace(b". ", b" \1 ").replace(b", ", b" \2 ").replace(b"$", b" $ ")
    return b" ".join(marked.translate(_KEEP_SET_ASIDE).split())


class Punctuator:
    """Adds the full stops that line ends stand for, and takes away those that end no thought."""

    def __init__(self, openers: list[str], continuers: list[str], abbreviations: list[str]) -> None:
        # A line of middling length was probably wrapped, and its sentence goes on.
        self._line_end = re.compile(
            rf"\n(?:\n|(?=(?:{'|'.join(openers)})\b)"
            r"|(?![a-zа-яё])(?:(?<![^\n]{45}\n)|(?<=[^\n]{100}\n)))"
        )
        self._continuers = continuers
        self._continued = re.compile(rf"[.?!\n]\s{{0,3}}(?=(?:{'|'.join(continuers)})\b)")
        endings = "|".join(rf"(?<=\b{re.escape(each)}\.)" for each in abbreviations)
        self._abbreviation = re.compile(rf"\.(?=\s)(?<!\w{{5}}\.)(?i:{endings})")

    def punctuate(self, text: str) -> str:
        text = self._abbreviation.sub("", _URL.sub(" ", text))
        if any(word in text for word in self._continuers):
            text = self._continued.sub(f" {SEAM} ", text)
        return self._line_end.sub(" . ", text)
