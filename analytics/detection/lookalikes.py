"""Tells whether a host could be mistaken for a domain that we know."""

from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import OSA

from core.domains import is_free_mail, is_ip_address, registrable_domain, to_unicode
from ingestion.parsing.confusables import fold_shapes

SHORTEST_FOR_TYPOS = 5  # below this, one letter away is just another word
SHORTEST_FOR_ANY_ENDING = 7
SHORTEST_FOR_TWO_TYPOS = 10


class Resemblance(NamedTuple):
    resembles: str
    how: str
    # Sister companies and services are named after us too, but nobody honest misspells us.
    is_deceptive: bool


class _Name(NamedTuple):
    domain: str
    label: str
    suffix: str
    shape: str

    @classmethod
    def of(cls, host: str) -> "_Name":
        domain = registrable_domain(host)
        label, _, suffix = to_unicode(domain).partition(".")
        return cls(domain, label, suffix, fold_shapes(label).replace("-", ""))


class Lookalikes:
    def __init__(self, domains: Iterable[str]) -> None:
        self._genuine = [_Name.of(domain) for domain in domains]

    def check(self, host: str) -> Resemblance | None:
        name = _Name.of(host)
        is_genuine = any(name.domain == genuine.domain for genuine in self._genuine)
        if is_genuine or is_ip_address(host) or is_free_mail(name.domain):
            return None
        found = (_compare(host, name, genuine) for genuine in self._genuine)
        return max(filter(None, found), key=lambda each: each.is_deceptive, default=None)


def _compare(host: str, name: _Name, genuine: _Name) -> Resemblance | None:
    if how := _misspelling(host, name, genuine):
        return Resemblance(genuine.domain, how, is_deceptive=True)
    if how := _borrowing(host, name, genuine):
        return Resemblance(genuine.domain, how, is_deceptive=False)
    return None


def _misspelling(host: str, name: _Name, genuine: _Name) -> str | None:
    length = len(genuine.label)
    if name.label == genuine.label:
        is_slip = len(genuine.suffix) > 2 and OSA.distance(name.suffix, genuine.suffix) == 1
        return "its ending differs by one letter" if is_slip else None
    if name.shape == genuine.shape:
        only_hyphens = name.label.replace("-", "") == genuine.label.replace("-", "")
        return "only a hyphen differs" if only_hyphens else "it swaps in letters that look the same"
    if length < SHORTEST_FOR_TYPOS:
        return None
    if host.replace(".", "") == genuine.domain.replace(".", ""):
        return "only a dot differs"
    edits = min(OSA.distance(name.label, genuine.label), OSA.distance(name.shape, genuine.shape))
    # A short name is one letter from many honest ones, and those have any ending.
    if edits == 1 and (length >= SHORTEST_FOR_ANY_ENDING or name.suffix == genuine.suffix):
        return "it is one letter away"
    if edits == 2 and length >= SHORTEST_FOR_TWO_TYPOS and genuine.label not in name.label:
        return "it is two letters away"
    return None


def _borrowing(host: str, name: _Name, genuine: _Name) -> str | None:
    if name.label == genuine.label:
        return "it is our name with another ending"
    if f".{genuine.domain}." in f".{host}":
        return "it puts our domain in front of its own"
    is_hyphenated = f"-{fold_shapes(genuine.label)}-" in f"-{fold_shapes(name.label)}-"
    is_joined = name.shape.startswith(genuine.shape) or name.shape.endswith(genuine.shape)
    if len(genuine.label) >= (3 if is_hyphenated else SHORTEST_FOR_TYPOS) and (
        is_hyphenated or is_joined
    ):
        return "it is our name with something added"
    if len(genuine.label) >= SHORTEST_FOR_TYPOS and OSA.distance(name.label, genuine.label) == 1:
        return "it is one letter away, with another ending"
    return None
