"""Phrases about payment, urgency, secrecy and credentials. A language is a file in wordlists/."""

import string
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from ingestion.parsing.confusables import fold

_PUNCTUATION = string.punctuation + "«»“”„‘’–—…"
_TO_SPACES = str.maketrans(_PUNCTUATION, " " * len(_PUNCTUATION))


class Phrase(NamedTuple):
    signal: str
    phrase: str


def find_phrases(text: str) -> list[Phrase]:
    matcher, phrases = _vocabulary()
    matches = matcher.find_matches_as_indexes(f" {_words(text)} ", overlapping=True)
    return sorted({phrases[index] for index, _, _ in matches})


def _words(text: str) -> str:
    return " ".join(fold(text).translate(_TO_SPACES).split())


@cache
def _vocabulary() -> tuple[AhoCorasick, list[Phrase]]:
    phrases = [
        Phrase(signal, phrase)
        for path in sorted(Path(__file__).with_name("wordlists").glob("*.toml"))
        for signal, listed in tomllib.loads(path.read_text("utf-8")).items()
        for phrase in listed
    ]
    # A phrase matches whole words, but a final "*" lets the last word go on.
    patterns = [f" {_words(text)}{'' if text[-1] == '*' else ' '}" for _, text in phrases]
    return AhoCorasick(patterns), phrases
