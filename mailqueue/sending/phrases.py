"""What servers say alike in an SMTP reply and in a bounce that comes later."""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def status(*codes: str) -> str:
    return rf"(?<![\d.])(?:{'|'.join(map(re.escape, codes))})(?!\.?\d)"


QUOTA = any_of(
    status("5.4.5"),
    r"(?:daily|hourly|monthly) (?:\w+ ){0,3}(?:quota|limit)",
    r"sending (?:quota|limit)|submission ?quota|sender.s quota|ratelimit exceeded for mailbox",
    r"(?:mails|messages) per (?:hour|day)",
)
RECEIVER_PUSHES_BACK = any_of(
    status("4.7.28", "4.7.500", "4.7.650", "4.7.651", "5.7.26", "5.7.515", "5.7.606"),
    r"unusual rate|\[(?:TSS?|BL)\d+\]|frequency limited|reputation|\bdmarc\b",
    r"spamhaus|b(?:lock|lack) ?list",
)
# Postfix and Exim judge the sender only at RCPT.
BAD_SENDER = any_of(
    status("5.1.7", "5.1.8", "5.7.60"), r"sender (?:address rejected|verify)|sendasdenied"
)
NOT_ALLOWED = any_of(
    BAD_SENDER.pattern,
    status("5.7.8", "5.7.57"),
    r"relay(?:ing)?\b.* (?:denied|not (?:permitted|allowed))|(?:unable|not permitted) to relay",
    r"authentication (?:is )?required|not verified",
    r"suspicion of spam|(?:account|sending) .*(?:suspended|paused)",
)
BAD_ADDRESS = any_of(status("5.1.1", "5.1.2", "5.1.3", "5.1.10"))
NO_SUCH_USER = any_of(
    r"(?:no such|unknown|invalid) (?:user|mailbox|recipient)",
    r"(?:user|mailbox) (?:unknown|not found)",
    r"(?:user|mailbox|account|address|recipient)\b.* does(?: not|n't) exist",
)
