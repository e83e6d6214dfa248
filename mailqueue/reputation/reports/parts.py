"""Takes a report apart, keeping its own words away from those of the mail that it returns."""

import codecs
import html
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from typing import Any

from mailqueue.reputation.reports.phrases import NOTICES

DEEPEST = 10
LONGEST_HEADER = 4000
LONGEST_LINE = 2000
LONGEST_NOTICE = 50_000
NOT_CHARSETS = ("idna", "punycode")  # Python decodes these too, in quadratic time
RETURNED = re.compile(r"(?:enclosed/(?:rfc822|global)|text/rfc822)(?:-headers)?")
FIRST_HEADER_OF_COPY = re.compile(r"(?i)(?:received|return-path|dkim-signature|x-received):")


class _Part(Message):
    depth = 0

    def attach(self, part: Any) -> None:
        """The parser compares every line with the boundary of every level."""
        if self.depth == DEEPEST:
            raise ValueError("Too many levels")
        part.depth = self.depth + 1
        super().attach(part)

    def set_raw(self, name: str, value: str) -> None:
        """The time to split a header's parameters grows with the square of its length."""
        super().set_raw(name, value[:LONGEST_HEADER])

    def get_content_type(self) -> str:
        """Python parses a message/ part by itself, and ignores its transfer encoding."""
        return re.sub("^message/", "enclosed/", super().get_content_type())


@dataclass
class Parts:
    headers: dict[str, str]
    prose: str = ""
    fields: str = ""  # of a delivery status or a feedback report
    returned: list[bytes] = field(default_factory=list)
    everything: str = ""

    def header(self, name: str) -> str:
        return self.headers.get(name, "")


def take_apart(content: bytes) -> Parts:
    try:
        return _parts(content)
    except (ValueError, TypeError):  # the email package's, on hostile MIME parameters
        return Parts({})


def _parts(content: bytes) -> Parts:
    message = message_from_bytes(re.sub(rb"\r\n?", b"\n", content).lstrip(), _Part)
    parts = Parts({name.lower(): _header(value) for name, value in message.items()})
    texts, pages, fields, decoded = [], [], [], [*parts.headers.values()]
    for part in message.walk():
        if part.is_multipart():
            continue
        kind, payload = part.get_content_type(), part.get_payload(decode=True)
        assert isinstance(payload, bytes)
        decoded.append(text := _decode(payload, part.get_content_charset()))
        if RETURNED.fullmatch(kind):
            parts.returned.append(payload)
        elif kind.endswith(("delivery-status", "feedback-report")):
            fields.append(text)
        elif kind == "text/html":
            pages.append(_without_markup(text))
        elif kind.startswith(("text/", "multipart/")):  # the latter has lost its boundary
            texts.append(text)
    parts.prose = _before_copy("\n".join(texts if "".join(texts).strip() else pages))
    parts.fields = "\n\n".join(fields)[:LONGEST_NOTICE]
    parts.everything = "\n".join(decoded)
    return parts


def _decode(content: bytes, charset: str | None) -> str:
    if b"\x1b$B" in content:  # Japanese servers often leave it undeclared
        charset = "iso-2022-jp"
    with suppress(LookupError, ValueError):
        if charset and codecs.lookup(charset).name not in NOT_CHARSETS:
            return content.decode(charset, "replace")
    return content.decode(errors="replace")


def _header(value: object) -> str:
    text = str(value)
    with suppress(HeaderParseError, ValueError):
        words = decode_header(text)
        text = "".join(w if isinstance(w, str) else _decode(w, charset) for w, charset in words)
    return " ".join(text.split())


def _without_markup(page: str) -> str:
    lines = re.sub(r"(?i)<(?:br|/p|/div|/tr|/h\d)\b[^<>]*>", "\n", page)
    return html.unescape(re.sub(r"&#\d{8,}|<[^<>]*>", " ", lines))


def _before_copy(text: str) -> str:
    lines = []
    for line in text[:LONGEST_NOTICE].splitlines():
        line = re.sub("^> ?(?!>> )", "", line)  # of a report that somebody forwarded
        start = line[:LONGEST_LINE]
        if NOTICES["copy"].search(start) or FIRST_HEADER_OF_COPY.match(start):
            break
        lines.append(line)
    return "\n".join(lines)
