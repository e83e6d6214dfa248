"""Reads one saved message that is held in memory, such as an upload or an attached file."""

from itertools import islice

from ingestion.files.streams import Unreadable, spooled
from ingestion.files.walk import Found, OpenFile, Skipped, Walk


def read_saved_message(content: bytes) -> Found:
    """Raises Unreadable, with words that follow "because", unless it is exactly one message."""
    with spooled([content]) as file:
        entries = list(islice(Walk([OpenFile("message.eml", file, "")]), 2))
    if len(entries) != 1:
        raise Unreadable("it holds several messages or files" if entries else "it is empty")
    if isinstance(entry := entries[0], Skipped):
        raise Unreadable(entry.reason if entry.reason.startswith("it ") else f"it {entry.reason}")
    return entry
