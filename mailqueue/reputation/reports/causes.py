"""Hard or soft goes by the cause: many 5xx refusals are no fault of the address."""

import re
from functools import lru_cache

from mailqueue.reputation.reports.findings import Finding, Kind
from mailqueue.reputation.reports.phrases import CAUSES
from mailqueue.sending import phrases

LONGEST_REASON = 2000
SOFT = (
    CAUSES["too_early"],
    CAUSES["soft"],
    phrases.QUOTA,
    phrases.RECEIVER_PUSHES_BACK,
    phrases.NOT_ALLOWED,
)
HARD = (CAUSES["no_mailbox"], CAUSES["no_domain"], phrases.NO_SUCH_USER, phrases.BAD_ADDRESS)
# An address, a link or a host's name may hold any of the words.
NAME = re.compile(r"(?i)@|://|[a-z0-9]\.[a-z][\w-]*\.[a-z]|\w\.[a-z]{2,6}\b")
# Cisco's gateways put this before the real reply, whatever that says.
PREFACE = re.compile(r"5\.1\.0 - Unknown address error")
CODE = re.compile(r"(?<![\w.=/-])([45])(?:\.\d\.\d{1,3}(?!\.?\d)|[0-7]\d(?=[ :,-]|$))")
# Statuses for the mail system, the content and policy (RFC 3463).
OTHER_STATUS = re.compile(r"(?<![\d.])5\.(?:[67]\.\d|3\.[1-5])")


@lru_cache(maxsize=8)  # a notice's opening is asked about for each of its recipients
def cause_in(text: str) -> Kind | None:
    """None if the text names no cause that we know."""
    pieces = re.split(r"[ ;()]|(?<!>)>(?!>)|(?<!<)<(?!<)", PREFACE.sub("", _one_line(text)))
    words = " ".join(piece for piece in pieces if piece and not NAME.search(piece))
    # A wrapped reply repeats its codes in the middle of a phrase.
    words = re.sub(r"(?<=\w) [45]\d\d-(?:[45]\.\d\.\d+ )?", " ", words)
    is_temporary = {*CODE.findall(words)} == {"4"}
    if is_temporary or any(each.search(words) for each in SOFT):
        return Kind.SOFT
    if any(each.search(words) for each in HARD):
        return Kind.HARD
    if OTHER_STATUS.search(words):
        return Kind.SOFT
    return Kind.HARD if CAUSES["vague"].search(words) else None


def bounce(recipient: str, *accounts: str, otherwise: Kind = Kind.SOFT) -> Finding:
    """`accounts` of one failure, the most exact first. The first that names a cause decides."""
    for account in accounts:
        if kind := cause_in(account):
            return Finding(recipient, kind, _one_line(account))
    return Finding(recipient, otherwise, next(filter(None, map(_one_line, accounts)), ""))


def _one_line(text: str) -> str:
    return " ".join(text[: 5 * LONGEST_REASON].split())[:LONGEST_REASON]
