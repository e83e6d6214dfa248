"""The leaves of a MIME tree: by fast-mail-parser, or the standard library where that cannot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email import errors
from email.message import Message
from email.parser import BytesFeedParser
from email.utils import collapse_rfc2231_value
from itertools import islice

import fast_mail_parser

from ingestion.parsing import charsets, limits
from ingestion.parsing.defects import Defect
from ingestion.parsing.headers import decode_words, legacy_charset, normalise

ATTACHED_MESSAGE_TYPES = ("message/rfc822", "message/global")

_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""", re.IGNORECASE)
_ENCODING = re.compile(r"""^(?:[\s"']|\([^()]*\))*([\w-]+)""")  # without comments or quotes
_FAST_ENCODINGS = {"", "7bit", "8bit", "binary", "base64", "quoted-printable"}
# fast-mail-parser reads the rest of a line again for each encoded word that is never closed.
_CROWDED_LINE = re.compile(rb"=\?(?:(?:[^\n=]++|=(?!\?))*+=\?){100}")
# It also decodes attached messages, where no search would see such a line. These are the ways
# to declare one: by name, as part of a digest, or in an encoded word.
_ATTACHING = re.compile(rb"/(?i:rfc822|digest)"), re.compile(rb":(?<=(?i:-type):)[^;:]*?=\?")
_HARMLESS_BYTES = 40_000
_BASE64_DEFECTS = (
    errors.InvalidBase64CharactersDefect,
    errors.InvalidBase64LengthDefect,
    errors.InvalidBase64PaddingDefect,
)


@dataclass(slots=True)
class Part:
    content_type: str
    content: bytes
    charset: str | None
    filename: str | None
    disposition: str | None
    has_content_id: bool
    in_attached_message: bool

    @property
    def is_body(self) -> bool:
        return self.is_readable and not self.filename

    @property
    def is_readable(self) -> bool:
        """Text that a mail program shows without being asked."""
        is_text = self.content_type in ("text/plain", "text/html")
        return is_text and self.disposition != "attachment"


class _NeedsStandardLibrary(Exception):
    pass


def read_parts(raw: bytes, defects: set[Defect]) -> list[Part]:
    """Depth first. An attached message is a part, and is followed by its own parts."""
    # Both libraries build the whole tree first, so a flood of parts is cut beforehand.
    if len(raw) > 10 * limits.MIME_PARTS and raw.count(b"\n--") > 10 * limits.MIME_PARTS:
        defects.add(Defect.TOO_MANY_PARTS)
        raw = b"\n--".join(raw.split(b"\n--", 10 * limits.MIME_PARTS)[:-1])
    try:
        if _may_stall_fast_parser(raw):
            raise _NeedsStandardLibrary
        tree = fast_mail_parser.parse_email_tree(raw)
        return _limited(_walk_fast(tree, raw, defects, 0, False), defects)
    except (fast_mail_parser.ParseError, _NeedsStandardLibrary):
        tree = None  # frees its decoded parts
    return _limited(_walk_standard(_parse_standard(raw), raw, defects, 0, False), defects)


def _may_stall_fast_parser(raw: bytes) -> bool:
    if len(raw) > _HARMLESS_BYTES and any(way.search(raw) for way in _ATTACHING):
        parts = _limited(_walk_standard(_parse_standard(raw), raw, set(), 0, False), set())
        if any("=?" in part.content_type or _is_crowded(part.content) for part in parts):
            return True
    return _is_crowded(raw)


def _is_crowded(text: bytes) -> bool:
    return text.count(b"=?") > 100 and bool(_CROWDED_LINE.search(text))


def _limited(parts: Iterator[Part], defects: set[Defect]) -> list[Part]:
    kept = list(islice(parts, limits.MIME_PARTS))
    if next(parts, None):
        defects.add(Defect.TOO_MANY_PARTS)
    return kept


def _walk_fast(
    node: fast_mail_parser.PyMimePart, raw: bytes, defects: set[Defect], depth: int, attached: bool
) -> Iterator[Part]:
    if depth > limits.MIME_DEPTH:
        defects.add(Defect.MIME_TOO_DEEP)
        return
    if node.content is None:
        if not node.children:
            raise _NeedsStandardLibrary  # a multipart whose boundary never comes
    else:
        yield _fast_part(node, node.content, raw, defects, attached)
    for child in node.children:
        yield from _walk_fast(child, raw, defects, depth + 1, attached or node.is_message)


def _fast_part(
    node: fast_mail_parser.PyMimePart,
    content: bytes,
    raw: bytes,
    defects: set[Defect],
    attached: bool,
) -> Part:
    headers = {name.lower(): values[0] for name, values in node.headers.items()}
    # Not stripped, as the library leaves a part encoded if anything follows the encoding's name.
    encoding = headers.get("content-transfer-encoding", "").lower()
    charset = _CHARSET.search(headers.get("content-type", ""))
    part = Part(
        content_type=charsets.storable(node.content_type),
        content=content,
        charset=charset[1] if charset else None,
        filename=_filename(node.filename, defects),
        disposition=node.disposition and node.disposition.lower(),
        has_content_id=node.content_id is not None,
        in_attached_message=attached,
    )
    if (
        encoding not in _FAST_ENCODINGS
        or "/" not in node.content_type
        or node.content_type == "message/global"
        # It rewrites a quoted-printable file's line ends, which would change the hash.
        or (encoding == "quoted-printable" and not part.is_body)
        # It reads an unencoded name as Latin-1, whatever its charset.
        or (not node.filename.isascii() and node.filename.encode("latin-1", "replace") in raw)
    ):
        raise _NeedsStandardLibrary
    return part


class _Entity(Message):
    """Keeps attached messages as bytes, to hash, and stops the parser at the depth limit."""

    depth = 0
    has_cut_header = False

    def set_raw(self, name: str, value: str) -> None:
        """The time to split a header's parameters grows with the square of their number."""
        if name.lower().startswith("content-") and value.count(";") > limits.MIME_PARAMETERS:
            value = ";".join(value.split(";", limits.MIME_PARAMETERS + 1)[:-1])
            self.has_cut_header = True
        super().set_raw(name, value)

    def attach(self, payload: "_Entity") -> None:  # type: ignore[override]
        payload.depth = self.depth + 1
        super().attach(payload)

    def get_content_type(self) -> str:
        declared = self.declared_type
        is_opaque = declared.startswith("message/") or self.depth > limits.MIME_DEPTH
        return "application/octet-stream" if is_opaque else declared

    @property
    def declared_type(self) -> str:
        return super().get_content_type()

    def get(self, name: str, failobj: object = None) -> object:  # type: ignore[override]
        # The inherited one replaces 8-bit text, which loses unencoded file names.
        for key, value in self.raw_items():
            if key.lower() == name.lower():
                return value.replace("\n", "").strip()
        return failobj


def _parse_standard(raw: bytes) -> _Entity:
    parser = BytesFeedParser(_Entity)
    for start in range(0, len(raw), 2**20):
        parser.feed(raw[start : start + 2**20])
    return parser.close()


def _walk_standard(
    entity: _Entity, raw: bytes, defects: set[Defect], depth: int, attached: bool
) -> Iterator[Part]:
    if depth > limits.MIME_DEPTH:
        defects.add(Defect.MIME_TOO_DEEP)
        return
    if entity.has_cut_header:
        defects.add(Defect.HEADER_TOO_LARGE)
    if entity.is_multipart():
        for child in entity.get_payload():
            assert isinstance(child, _Entity)
            yield from _walk_standard(child, raw, defects, depth + 1, attached)
        return

    named = _ENCODING.search(str(entity.get("content-transfer-encoding", "")).lower())
    if named:
        entity.replace_header("content-transfer-encoding", named[1])
    is_quoted = named and named[1] == "quoted-printable"
    if is_quoted and not entity.declared_type.startswith(("text/", "message/")):
        # In a binary file, each line break of the encoding stands for CR LF.
        entity.set_payload(entity._payload.replace("\n", "\r\n"))  # type: ignore[attr-defined]
    content = entity.get_payload(decode=True)
    assert isinstance(content, bytes)
    entity.set_payload("")  # a large message must not be in memory three times
    content_type = charsets.storable(entity.declared_type)
    if content_type.startswith("multipart/"):
        defects.add(Defect.BROKEN_MIME)
        content_type = "text/plain"
    if any(isinstance(defect, _BASE64_DEFECTS) for defect in entity.defects):
        defects.add(Defect.BROKEN_ENCODING)
    yield Part(
        content_type=content_type,
        content=content,
        charset=entity.get_content_charset(),
        filename=_filename(_standard_filename(entity, raw, defects), defects),
        disposition=entity.get_content_disposition(),
        has_content_id="content-id" in entity,
        in_attached_message=attached,
    )
    if content_type in ATTACHED_MESSAGE_TYPES:
        inner = normalise(content, set())
        # Each level is parsed again, so a large message may nest less deeply than a small one.
        steps = 1 + len(inner) // 2**20 // 4
        yield from _walk_standard(_parse_standard(inner), raw, defects, depth + steps, True)


def _standard_filename(entity: _Entity, raw: bytes, defects: set[Defect]) -> str:
    name = entity.get_param("filename", header="content-disposition") or entity.get_param("name")
    if isinstance(name, tuple):
        escaped = name[2].encode("latin-1", "surrogateescape")
        return charsets.decode(escaped, name[0], defects)
    data = collapse_rfc2231_value(name or "").encode("utf-8", "surrogateescape")
    try:
        return data.decode()
    except UnicodeDecodeError:
        defects.add(Defect.RAW_8BIT_HEADER)
        return data.decode(legacy_charset(data, raw), "replace")


def _filename(name: str, defects: set[Defect]) -> str | None:
    name = charsets.storable(decode_words(name, defects)).strip()
    # The end holds the extension, so that is the part to keep.
    return name[-limits.FIELD_CHARACTERS :] or None
