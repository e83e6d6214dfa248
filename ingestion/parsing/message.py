"""The one parser: raw RFC 822 bytes to a row, whether they came from a file or an API."""

import logging
from typing import Any

from ingestion.parsing import envelope, identity, limits
from ingestion.parsing.body import body_columns
from ingestion.parsing.defects import Defect
from ingestion.parsing.headers import Headers, normalise, without_stray_lines
from ingestion.parsing.lockstep import Steps, at_once
from ingestion.parsing.mime import read_parts
from ingestion.parsing.origin import Origin

PARSER_VERSION = 3

logger = logging.getLogger(__name__)


def parse_message(raw: bytes, origin: Origin, hashing_key: bytes) -> dict[str, Any]:
    """A row of `emails`, plus its `excerpt`. Any bytes give a row; faults are named in it."""
    return at_once(parse_in_steps(raw, origin, hashing_key))


def parse_in_steps(raw: bytes, origin: Origin, hashing_key: bytes) -> Steps[dict[str, Any]]:
    defects: set[Defect] = set()
    size = origin.full_size or len(raw)
    if size > limits.MESSAGE_BYTES:
        defects.add(Defect.TOO_LARGE)
        raw = raw[: limits.HEADER_BYTES]
    raw = normalise(raw, defects)
    headers = Headers(raw, defects)
    if Defect.TOO_LARGE in defects:
        raw = raw[: headers.end]
    yield

    row = envelope.sender_columns(headers, origin)
    yield
    row |= envelope.recipient_columns(headers)
    yield
    row |= envelope.thread_columns(headers)
    row |= envelope.list_columns(headers)
    yield
    row |= envelope.time_columns(headers, origin)
    yield
    if origin.is_body_withheld:
        defects.add(Defect.BODY_WITHHELD)
    elif Defect.TOO_LARGE not in defects:
        is_malformed = Defect.MALFORMED_HEADER in defects
        mended = without_stray_lines(raw, headers.end) if is_malformed else raw
        row |= yield from _body(mended, row["subject"] or "", hashing_key, defects)
    yield

    key = origin.vendor_key or (origin.mailbox, identity.content_hash(raw, headers.end))
    event_id = identity.event_id(origin.source, *key)
    yield
    return row | {
        "id": event_id,
        "id_hash": identity.id_hash(event_id),
        "fingerprint": _fingerprint(row, headers),
        "parser_version": PARSER_VERSION,
        "source": origin.source,
        "source_id": origin.vendor_key[-1] if origin.vendor_key else None,
        "thread_id": origin.thread_id,
        "mailbox": origin.mailbox,
        "folder": origin.folder,
        "labels": list(origin.labels),
        "in_sent": origin.in_sent,
        "size": size,
        "defects": sorted(defect.value for defect in defects),
    }


def _body(
    raw: bytes, subject: str, hashing_key: bytes, defects: set[Defect]
) -> Steps[dict[str, Any]]:
    """No columns, and so NULLs, if the body defeats us: the headers are still worth having."""
    try:
        parts = read_parts(raw, defects)
        yield
        return (yield from body_columns(parts, subject, hashing_key, defects))
    except Exception as error:
        logger.warning("A body could not be parsed: %s", type(error).__name__)
        defects.add(Defect.UNREADABLE_BODY)
        return {}


def _fingerprint(row: dict[str, Any], headers: Headers) -> int:
    """Shared by a message's copies. Gateways rewrite each copy's text, so that is left out."""
    content = [each["sha256"] for each in row.get("attachments", ()) if not each["inline"]]
    if row["message_id"] is None:
        content.append(row.get("excerpt", ""))
    sent = str(row["sent_at"] or headers.first("date"))
    fields = (row[name] or "" for name in ("message_id", "from_address", "subject"))
    return identity.id_hash(identity.event_id(*fields, sent, *content))
