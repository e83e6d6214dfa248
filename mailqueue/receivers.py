"""Receivers limit by operator, not by domain. A fixed list, as signup must not wait for DNS."""

import re
from dataclasses import dataclass

COUNTRY = r"(?:com|(?:com?\.)?[a-z]{2})"


@dataclass(frozen=True)
class Operator:
    label: str
    domains: str  # a regular expression


OPERATORS = {
    "gmail": Operator("Gmail", r"(?:gmail|googlemail)\.com"),
    "microsoft": Operator("Microsoft", rf"(?:outlook|hotmail|live|msn|windowslive)\.{COUNTRY}"),
    "yahoo": Operator(
        "Yahoo and AOL",
        rf"(?!yahoo\.co\.jp)(?:yahoo|aol)\.{COUNTRY}|(?:ymail|rocketmail|aim)\.com|verizon\.net",
    ),
    "apple": Operator("iCloud", r"(?:icloud|me|mac)\.com"),
    "mailru": Operator("Mail.ru", r"(?:mail|inbox|list|bk|internet)\.ru"),
    "yandex": Operator("Yandex", rf"yandex\.{COUNTRY}|(?:ya|narod)\.ru"),
    "gmx": Operator("GMX and Web.de", rf"gmx\.(?:net|{COUNTRY})|web\.de|mail\.com"),
    "proton": Operator("Proton", r"protonmail\.(?:com|ch)|(?:proton|pm)\.me"),
    "qq": Operator("QQ", r"(?:(?:vip\.)?qq|foxmail)\.com"),
    "netease": Operator("NetEase", r"(?:163|126)\.com|yeah\.net"),
}

_ANY_OPERATOR = re.compile("|".join(f"(?P<{k}>{each.domains})" for k, each in OPERATORS.items()))


def receiver_of(domain: str) -> str:
    """The key of the domain's operator, or else the domain itself."""
    found = _ANY_OPERATOR.fullmatch(domain)
    return str(found.lastgroup) if found else domain
