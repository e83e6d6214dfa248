"""Finds the wording that fraud uses, sentence by sentence. A language is a file in wordlists/."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby, islice, starmap
from operator import attrgetter
from typing import NamedTuple

from ingestion.parsing.inferences import BRIEF_CHARACTERS, infer
from ingestion.parsing.sentences import Folding, as_written, unmasked, words
from ingestion.parsing.vocabulary import (
    BOILERPLATE,
    Choices,
    Index,
    Pattern,
    Vocabulary,
    punctuator,
    vocabulary,
)

PHRASES_PER_SIGNAL = 6
# In words, so that leaving out full stops cannot stretch a disclaimer over a whole message.
BOILERPLATE_REACH = 35

_LONGEST_TERM = 9
_HYPHENATED_THROUGHOUT = 20


class Phrase(NamedTuple):
    signal: str
    phrase: str


# The first and the last word's place in the sentence, and the listed wording.
Match = tuple[int, int, str]
Hits = dict[int, list[Match]]


def find_phrases(text: str, facts: Collection[str] = ()) -> list[Phrase]:
    text = punctuator().punctuate(text)
    found = _find(text, unmasked, facts)
    if not found:
        return []
    if not text.isascii():
        found |= {Phrase("disguised", each.phrase) for each in _disguised(text, found, facts)}
    if not any(each.signal == "payment" for each in found):
        found |= {
            Phrase("payment", phrase) for signal, phrase in found if signal == "payment_request"
        }
    by_signal = groupby(sorted(found), attrgetter("signal"))
    return [phrase for _, group in by_signal for phrase in islice(group, PHRASES_PER_SIGNAL)]


def _disguised(text: str, found: set[Phrase], facts: Collection[str]) -> set[Phrase]:
    if text.count("\xad") >= _HYPHENATED_THROUGHOUT and not _is_spelt_out(text):
        text = text.replace("\xad", "")
    if as_written(text) == unmasked(text):
        return set()
    return found - _find(text, as_written, facts)


def _is_spelt_out(text: str) -> bool:
    """Typesetting puts soft hyphens between syllables, and never around a single letter."""
    return any(len(piece) == 1 and piece.isalpha() for piece in text.split("\xad"))


def _find(text: str, folding: Folding, facts: Collection[str]) -> set[Phrase]:
    known = vocabulary(folding)
    spelt = b" . " + words(text, folding) + b" . "
    found = _search(spelt, known.signals, known)
    if len(text) > BRIEF_CHARACTERS:
        return found
    possible = known.possible_cues(spelt)
    cues: dict[str, str | None] = {}

    def find_cue(name: str) -> str | None:
        if name in possible and name not in cues:
            phrases = _search(spelt, known.cues[name], known)
            cues[name] = min(phrases).phrase if phrases else None
        return cues.get(name)

    inferred = infer(dict.fromkeys(facts, "") | dict(sorted(found)), find_cue)
    return found.union(starmap(Phrase, inferred.items()))


def _search(spelt: bytes, index: Index, known: Vocabulary) -> set[Phrase]:
    sentences: set[bytes] = set()
    end = 0
    for _, start, _ in index.rare_terms.find_matches_as_indexes(spelt, overlapping=True):
        if start >= end and (end := spelt.find(b" . ", start + 1)) > 0:
            sentences.add(spelt[spelt.rfind(b" . ", 0, start + 3) : end + 3])
    phrases: set[Phrase] = set()
    choices_of_term = known.choices_of_term
    for sentence in sentences:
        terms = known.every_term.find_matches_as_indexes(sentence, overlapping=True)
        present = 0
        for term, _, _ in terms:
            present |= choices_of_term[term]
        # Nine sentences in ten lack a step of every pattern, so no word's place is needed.
        if patterns := _possible(index, present):
            phrases.update(_phrases(patterns, _hits(sentence, terms, known), present, known))
    return phrases


def _phrases(
    patterns: list[Pattern], hits: Hits, present: Choices, known: Vocabulary
) -> Iterator[Phrase]:
    silenced = None
    for pattern in patterns:
        for first, last, listed in _matches(pattern, hits):
            if silenced is None:
                silenced = _silenced(_possible(known.silencers, present), hits)
            if last not in silenced or first not in silenced:
                yield Phrase(pattern.signal, _readable(listed))
                if len(pattern.steps) > 1:
                    break


def _hits(sentence: bytes, terms: list[tuple[int, int, int]], known: Vocabulary) -> Hits:
    """Where each choice of terms occurs, in order of the last word."""
    hits: Hits = defaultdict(list)
    last = counted = 0
    for term, _, end in terms:
        last += sentence.count(b" ", counted, end - 1)
        counted = end - 1
        listed, length, choices = known.terms[term]
        hit = (last - length + 1, last, listed)
        for choice in choices:
            hits[choice].append(hit)
    return hits


def _possible(index: Index, present: Choices) -> list[Pattern]:
    patterns = []
    rarest = present & index.rarest_steps
    while rarest:
        choice = rarest.bit_length() - 1
        rarest ^= 1 << choice
        for pattern in index.by_rarest_step[choice]:
            if pattern.needs & present == pattern.needs:
                patterns.append(pattern)
    return patterns


def _matches(pattern: Pattern, hits: Hits) -> list[Match]:
    matches = hits[pattern.steps[0].choice]
    for choice, gap in pattern.steps[1:]:
        # One match for each place reached keeps the work in step with the sentence's length.
        longer: dict[int, Match] = {}
        joint = " … " if gap else " "
        for first, last, listed in matches:
            for start, end, term in _within(hits[choice], last + 1, last + 1 + gap):
                if start > last:
                    longer[end] = (first, end, listed + joint + term)
            if gap and pattern.any_order:
                for start, end, term in _within(hits[choice], first - 1 - gap, first - 1):
                    if end < first:
                        longer[-start] = (start, last, term + joint + listed)
        if not (matches := list(longer.values())):
            break
    if pattern.unless in hits:
        vetoes = hits[pattern.unless]
        return [each for each in matches if not _within(vetoes, each[0] - 2, each[1] + 1)]
    return matches


def _within(hits: list[Match], first: int, last: int) -> list[Match]:
    """Those with a word from `first` to `last`."""
    if len(hits) > 8:
        start, end = (bisect_left(hits, at, key=_last) for at in (first, last + _LONGEST_TERM))
        hits = hits[start:end]
    return [hit for hit in hits if hit[1] >= first and hit[0] <= last]


def _last(match: Match) -> int:
    return match[1]


def _silenced(silencers: list[Pattern], hits: Hits) -> set[int]:
    """The places of the words that belong to a disclaimer or a standing warning."""
    markers: list[Match] = []
    turns: set[int] = set()
    for pattern in silencers:
        if pattern.signal == BOILERPLATE:
            markers += _matches(pattern, hits)
        else:
            turns.update(first for first, _, _ in _matches(pattern, hits))
    silenced: set[int] = set()
    for first, last, _ in markers:
        start, end = first - BOILERPLATE_REACH, last + BOILERPLATE_REACH
        start = max(turns.intersection(range(start, first)), default=start)
        end = min(turns.intersection(range(last, end)), default=end)
        silenced.update(range(start, end))
    return silenced


def _readable(listed: str) -> str:
    return listed.replace("* …", "…").replace("* ", "… ").strip(".,… ")
