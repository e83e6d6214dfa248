"""What a reader sees of an HTML body, and where its links lead."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from ingestion.parsing import limits
from ingestion.parsing.defects import Defect

_BLOCKS = "br, p, div, tr, li, h1, h2, h3, h4, h5, h6, hr, table, pre"
_QUOTES = "blockquote[type=cite], blockquote.gmail_quote, div.gmail_quote, div.yahoo_quoted"
_MAYBE_HIDDEN = (
    '[style*="none" i], [style*="hidden" i], [style*="font-size:0" i], [style*="font-size: 0" i]'
)
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NO_SIZE = re.compile(r"font-size\s*:\s*0(?![.\d])", re.IGNORECASE)
_BREAK = "\u2029"


class Anchor(NamedTuple):
    url: str
    text: str | None  # None for a URL written out in text, and empty for a picture


def read_html(markup: str, defects: set[Defect]) -> tuple[str, list[Anchor]]:
    """The visible text without marked quotations, and every link."""
    if markup.count("<") > limits.HTML_TAGS:
        defects.add(Defect.TEXT_TOO_LONG)
        markup = "<".join(markup.split("<", limits.HTML_TAGS)[:-1])
    tree = LexborHTMLParser(markup)
    tree.strip_tags(["script", "style", "title", "template"])

    anchors = [
        Anchor(url, " ".join(node.text()[:2000].split()))
        for node in tree.css("a[href], area[href], form[action]")
        if (url := node.attrs.get("action" if node.tag == "form" else "href"))
    ]

    # Innermost first, so that no node is touched after its ancestor has gone.
    for node in reversed(tree.css(_MAYBE_HIDDEN)):
        style = node.attrs.get("style") or ""
        # Layouts set a size of 0 on a wrapper and a real one inside it.
        if _HIDDEN.search(style) or (_NO_SIZE.search(style) and len(node.css("[style]")) == 1):
            node.decompose(recursive=False)
    for node in reversed(tree.css(_QUOTES)):
        node.decompose(recursive=False)
    for node in reversed(tree.css("pre")):
        node.replace_with(_BREAK + node.text().replace("\n", _BREAK) + _BREAK)
    for node in tree.css(_BLOCKS):
        node.insert_before(_BREAK)
        if node.tag != "br":
            node.insert_after(_BREAK)
    for node in tree.css("td, th"):
        node.insert_after(" ")

    lines = (
        " ".join(line.split()) for line in (tree.body.text() if tree.body else "").split(_BREAK)
    )
    return "\n".join(filter(None, lines)), anchors
