"""The columns that come from what a message says, in its new text and in its own files."""

from itertools import chain, islice
from typing import Any

from ingestion.parsing import masking, sensitive
from ingestion.parsing.findings import LINK_TOKEN, OTHER_NUMBER, Finding
from ingestion.parsing.inferences import PHONE
from ingestion.parsing.lockstep import Steps
from ingestion.parsing.wording import Phrase, find_phrases

EXCERPT_CHARACTERS = 1_000
MOST_FINDINGS = 100
# Every invoice asks for payment and every contract is confidential.
PDF_SIGNALS = ("bank_change", "charge", "call_back")
_AROUND_A_PASSWORD = ".,;:()*\"'«»“”‘’"


def content_columns(
    subject: str,
    text: str,
    attached_text: str,
    pdfs: list[str],
    documents: list[str],
    file_names: list[str],
    facts: set[str],
    hashing_key: bytes,
) -> Steps[dict[str, Any]]:
    findings = sensitive.find_sensitive(text)
    attached = [
        finding
        for finding in chain.from_iterable(map(sensitive.find_sensitive, pdfs))
        if finding.kind in sensitive.BANK_ACCOUNT_KINDS
    ]
    attached += chain.from_iterable(map(sensitive.find_sensitive, documents))
    yield
    in_subject = masking.find_in_subject(subject)
    passwords = _passwords(text, findings) | _passwords(subject, in_subject)
    excerpt = sensitive.mask(text, findings)
    if passwords:
        start = excerpt[: 2 * EXCERPT_CHARACTERS]
        excerpt = sensitive.mask(start, masking.find_repeats(start, passwords))
    stems = "\n".join(map(masking.without_extension, file_names))
    places = {
        "text": findings,
        "attachment": attached,
        "subject": in_subject,
        "file_name": masking.find_in_name(stems) if stems else [],
    }
    yield
    has_phone_number = any(map(sensitive.has_phone_number, (text, subject, attached_text, *pdfs)))
    yield
    said = "\n\n".join(filter(None, (subject, text, attached_text)))
    phrases = _phrases(said, pdfs, facts | {PHONE} if has_phone_number else facts)
    yield
    signals = {phrase.signal for phrase in phrases}
    if any(finding.kind == "password" for finding in findings):
        signals.add("password_given")
    return {
        "text_length": len(text),
        "signals": sorted(signals),
        "phrases": [phrase._asdict() for phrase in phrases],
        "has_phone_number": has_phone_number,
        "sensitive": _records(places, hashing_key),
        "excerpt": excerpt[:EXCERPT_CHARACTERS],
        "passwords": passwords,  # for masking the other columns, and never stored
    }


def _passwords(text: str, findings: list[Finding]) -> set[str]:
    given = (text[each.start : each.end] for each in findings if each.kind == "password")
    bare = (each.strip(_AROUND_A_PASSWORD) for each in given)
    return set(islice(bare, MOST_FINDINGS))


def _phrases(text: str, pdfs: list[str], facts: set[str]) -> list[Phrase]:
    phrases = set(find_phrases(text, facts))
    for pdf in pdfs:
        phrases.update(each for each in find_phrases(pdf, facts) if each.signal in PDF_SIGNALS)
    return sorted(each for each in phrases if PHONE in facts or each.signal != "call_back")


def _records(places: dict[str, list[Finding]], hashing_key: bytes) -> list[dict[str, str | None]]:
    distinct: dict[tuple[str, str], tuple[Finding, str]] = {}
    for place, findings in places.items():
        for finding in findings:
            if finding.kind not in (OTHER_NUMBER, LINK_TOKEN):
                distinct.setdefault((finding.kind, finding.value), (finding, place))
    return [
        {
            "kind": finding.kind,
            "masked": finding.masked,
            "hash": sensitive.account_hash(finding.value, hashing_key)
            if finding.kind in sensitive.BANK_ACCOUNT_KINDS
            else None,
            "found_in": place,
        }
        for finding, place in list(distinct.values())[:MOST_FINDINGS]
    ]
