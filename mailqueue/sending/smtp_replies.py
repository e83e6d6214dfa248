"""Reads an SMTP refusal by its stage, its codes and its words together.

Codes alone mislead: Gmail sends a spent quota as 550, and QQ a throttle.
"""

import re
from enum import Enum, auto

from mailqueue.sending.faults import DeliveryFailed, Fault


class Stage(Enum):
    SENDER = auto()
    RECIPIENT = auto()
    DATA = auto()


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def _status(*codes: str) -> str:
    return rf"(?<![\d.])(?:{'|'.join(map(re.escape, codes))})(?!\.?\d)"


QUOTA = _any(
    _status("5.4.5"),
    r"(?:daily|hourly|monthly) (?:\w+ ){0,3}(?:quota|limit)",
    r"sending (?:quota|limit)|submission ?quota|sender.s quota|ratelimit exceeded for mailbox",
    r"(?:mails|messages) per (?:hour|day)",
)
RECEIVER_PUSHES_BACK = _any(
    _status("4.7.28", "4.7.500", "4.7.650", "4.7.651", "5.7.26", "5.7.515", "5.7.606"),
    r"unusual rate|\[(?:TSS?|BL)\d+\]|frequency limited|reputation|\bdmarc\b",
    r"spamhaus|b(?:lock|lack) ?list",
)
ONE_MAILBOX = _any(
    _status("4.2.0", "4.2.1", "4.2.2", "4.1.1", "4.1.2"),
    r"gr[ae]y.?list|receiving mail|mailbox (?:is )?(?:full|busy|locked)|over ?quota",
    r"recipient.* rate limit",
)
ABOUT_RATE = _any(r"\brate|throttl|too (?:many|fast|quickly|much)|slow down|limit|busy")
RELAY_THROTTLES = _any(_status("4.3.2"), r"throttling failure|sending rate")
CONNECTION_USED_UP = _any(r"(?:messages|mails|transactions)\b.* (?:connection|session)")
# Postfix and Exim judge the sender only at RCPT.
BAD_SENDER = _any(
    _status("5.1.7", "5.1.8", "5.7.60"), r"sender (?:address rejected|verify)|sendasdenied"
)
NOT_ALLOWED = _any(
    BAD_SENDER.pattern,
    _status("5.7.8", "5.7.57"),
    r"relay(?:ing)?\b.* (?:denied|not (?:permitted|allowed))|(?:unable|not permitted) to relay",
    r"authentication (?:is )?required|not verified",
    r"suspicion of spam|(?:account|sending) .*(?:suspended|paused)",
)
TOO_LARGE = _any(_status("5.3.4", "5.2.3"), r"too (?:large|big)|size")
ABOUT_THE_RECIPIENT = _any(_status("5.1.1", "5.1.2", "5.1.3", "5.1.10", "5.2.1"))
NO_MAILBOX = _any(
    ABOUT_THE_RECIPIENT.pattern,
    r"(?:no such|unknown|invalid) (?:user|mailbox|recipient)",
    r"(?:user|mailbox) (?:unknown|not found)",
    r"(?:user|mailbox|account|address|recipient)\b.* does(?: not|n't) exist",
)


def classify(stage: Stage, code: int, text: str, *, own_sender: bool = False) -> DeliveryFailed:
    """`own_sender` says that the mail named its own sender, rather than taking its stream's."""
    words = re.sub(r"\S+@\S+", "", text)  # an address may hold any of the words
    is_about_rate = bool(ABOUT_RATE.search(words))
    if not 400 <= code < 600:
        fault = Fault.UNSURE if stage is Stage.DATA else Fault.OUTAGE
    elif QUOTA.search(words):
        fault = Fault.QUOTA
    elif stage is not Stage.SENDER and RECEIVER_PUSHES_BACK.search(words):
        fault, is_about_rate = Fault.RECEIVER, True
    elif code < 500:
        fault = _temporary(stage, code, words)
    else:
        fault = _permanent(stage, code, words, own_sender)
    return DeliveryFailed(fault, f"{code} {text}", is_about_rate=is_about_rate)


def _temporary(stage: Stage, code: int, words: str) -> Fault:
    if CONNECTION_USED_UP.search(words):
        return Fault.STALE
    if NOT_ALLOWED.search(words):
        return Fault.NOT_ALLOWED
    if stage is Stage.SENDER or RELAY_THROTTLES.search(words):
        return Fault.CHANNEL_BUSY if ABOUT_RATE.search(words) or code != 421 else Fault.OUTAGE
    return Fault.MAILBOX_BUSY if ONE_MAILBOX.search(words) else Fault.DEFERRED


def _permanent(stage: Stage, code: int, words: str, own_sender: bool) -> Fault:
    if TOO_LARGE.search(words):
        return Fault.REFUSED
    if code == 530:
        return Fault.NOT_ALLOWED
    if stage is Stage.SENDER or BAD_SENDER.search(words):
        return Fault.REFUSED if own_sender else Fault.NOT_ALLOWED
    if "receiving mail at a rate" in words:
        return Fault.MAILBOX_BUSY  # Gmail gives it the code of a disabled mailbox
    if NOT_ALLOWED.search(words):
        is_theirs = stage is Stage.RECIPIENT and ABOUT_THE_RECIPIENT.search(words)
        return Fault.REFUSED if is_theirs else Fault.NOT_ALLOWED
    if code == 554 and stage is Stage.DATA and re.search(_status("5.2.2"), words):
        return Fault.QUOTA  # from Microsoft 365, the full mailbox is the sender's
    if NO_MAILBOX.search(words):
        return Fault.NO_MAILBOX
    return Fault.DEFERRED if re.search(r"(?i)rate.?limit|throttl", words) else Fault.REFUSED
