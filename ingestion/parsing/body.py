"""The columns that come from a message's body. The body itself is not kept."""

from itertools import chain
from typing import Any

from ingestion.parsing import charsets, limits
from ingestion.parsing.attachments import describe_attachment
from ingestion.parsing.brands import brand_columns
from ingestion.parsing.calendars import is_calendar
from ingestion.parsing.content import content_columns
from ingestion.parsing.defects import Defect
from ingestion.parsing.documents import is_document, read_documents
from ingestion.parsing.html import Anchor, read_html
from ingestion.parsing.inferences import LINK, LOCKED_FILE
from ingestion.parsing.links import anchors_in_text, describe_links
from ingestion.parsing.lockstep import Steps, at_once
from ingestion.parsing.new_text import new_text
from ingestion.parsing.origin import Origin
from ingestion.parsing.parts import Part
from ingestion.parsing.pdf import read_pdfs

# Archives whose lock we cannot see.
_MAY_BE_LOCKED = ("application/vnd.rar", "application/x-7z-compressed")
_COMPARED_LINES = 1_000  # each is searched for in the whole body


def body_columns(
    parts: list[Part],
    header_columns: dict[str, Any],
    origin: Origin,
    hashing_key: bytes,
    defects: set[Defect],
) -> Steps[dict[str, Any]]:
    subject = header_columns["subject"] or ""
    own = [part for part in parts if not part.in_attached_message]
    visible, anchors = _read_text([part for part in own if not part.may_repeat_body], defects)
    _, attached_anchors = _read_text([p for p in parts if p.in_attached_message], defects)
    yield
    text = new_text(visible[: 2 * limits.SCANNED_CHARACTERS])
    if contained := [part for part in own if part.may_repeat_body]:
        more_text, more_anchors = _read_contained(contained, visible, defects)
        text, anchors = f"{text}\n{more_text}".strip(), anchors + more_anchors
    if len(text) > limits.SCANNED_CHARACTERS:
        defects.add(Defect.TEXT_TOO_LONG)
        text = text[: limits.SCANNED_CHARACTERS]
    yield

    brand = brand_columns(header_columns, subject, text)
    yield
    placed = chain(
        (
            (anchor, "quote" if _is_quoted(anchor, text) else "text")
            for anchor in dict.fromkeys(anchors)
        ),
        ((anchor, "attached_message") for anchor in attached_anchors),
    )
    links = describe_links(placed, defects, origin.link_wrappers)
    yield
    files = [part for part in parts if not part.is_body]
    for part in files:
        # Outlook keeps only the name of an embedded object, or of a link to a file.
        part.is_absent |= origin.converted_from is not None and not part.content
        defects.update([Defect.ATTACHMENT_ABSENT] if part.is_absent else [])
    attachments = [describe_attachment(part) for part in files]
    pdfs, documents = _read_files(files, attachments, defects)
    names = [each["name"] for each in attachments if each["name"]]
    facts = _facts(links, attachments)
    is_nearly_empty = len(text) <= limits.NEARLY_EMPTY_CHARACTERS
    attached_text = "\n\n".join(pdfs)[: limits.ATTACHED_CHARACTERS] if is_nearly_empty else ""
    steps = content_columns(
        subject, text, attached_text, pdfs, documents, names, facts, hashing_key
    )
    # A small file can unpack to much text, which must not wait in memory for other messages.
    content = at_once(steps) if pdfs or documents else (yield from steps)
    return {
        "attachments": attachments,
        "attachment_names": [each["name"] or "" for each in attachments if not each["inline"]],
        "links": links,
        "link_domains": sorted({link["domain"] for link in links if link["domain"]}),
        "has_calendar": any(map(is_calendar, files)),
        **brand,
        **content,
    }


def _facts(links: list[dict[str, Any]], attachments: list[dict[str, Any]]) -> set[str]:
    facts = {LINK} if any(link["found_in"] == "text" for link in links) else set()
    if any(each["encrypted"] or each["sniffed_type"] in _MAY_BE_LOCKED for each in attachments):
        facts.add(LOCKED_FILE)
    return facts


def _read_text(parts: list[Part], defects: set[Defect]) -> tuple[str, list[Anchor]]:
    """The HTML's text where there is any: it is what people see, and the two may differ."""
    if not parts:
        return "", []
    plain: list[str] = []
    from_html: list[str] = []
    anchors: list[Anchor] = []
    budget = limits.TEXT_BYTES
    for part in filter(lambda part: part.is_readable, parts):
        if len(part.content) > budget:
            defects.add(Defect.TEXT_TOO_LONG)
        text = charsets.decode(part.content[:budget], part.charset, defects)
        budget -= min(budget, len(part.content))
        if part.content_type == "text/html":
            text, found = read_html(text, defects)
            anchors += found
            from_html.append(text)
        else:
            plain.append(text)
    for text in (*plain, *from_html):
        anchors += anchors_in_text(text)
    return "\n".join(from_html if any(from_html) else plain), anchors


def _read_contained(parts: list[Part], body: str, defects: set[Defect]) -> tuple[str, list[Anchor]]:
    """The new text in containers that the body does not say already, and all their links."""
    said = " ".join(body[: limits.SCANNED_CHARACTERS].split())
    fresh, anchors, budget = [], [], _COMPARED_LINES
    for part in parts:
        text, found = _read_text([part], defects)
        anchors += found
        for line in new_text(text[: 2 * limits.SCANNED_CHARACTERS]).splitlines():
            if (budget := budget - 1) < 0 or " ".join(line.split()) not in said:
                fresh.append(line)
        said = " ".join([said, *text.split()])[: 2 * limits.SCANNED_CHARACTERS]
    return "\n".join(fresh), anchors


def _is_quoted(anchor: Anchor, new: str) -> bool:
    """A picture has no words to look for, so it counts as new."""
    words = anchor.url.removeprefix("http://") if anchor.text is None else anchor.text
    return words not in new


def _read_files(
    files: list[Part], described: list[dict[str, Any]], defects: set[Defect]
) -> tuple[list[str], list[str]]:
    """The text of the PDFs, and of the other documents."""
    if not files:
        return [], []
    own = [
        (part, each["sniffed_type"])
        for part, each in zip(files, described, strict=True)
        if not part.in_attached_message
    ]
    pdfs = [part.content for part, sniffed in own if _is_pdf(part, sniffed)]
    documents = [part for part, sniffed in own if is_document(part, sniffed)]
    return read_pdfs(pdfs, defects), list(read_documents(documents, defects))


def _is_pdf(part: Part, sniffed_type: str | None) -> bool:
    """Viewers open a file so named with anything before its header, within the first kilobyte."""
    is_so_named = (part.filename or "").lower().endswith(".pdf")
    return sniffed_type == "application/pdf" or (is_so_named and b"%PDF-" in part.content[:1024])
