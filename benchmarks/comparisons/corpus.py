"""Real mail at any size: Enron's inboxes and a modern list, repeated with fresh ids."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tests.support.files import members, real_mail
from tests.support.mail import mbox

ARCHIVES = ("enron-inboxes", "modern-list")
LIST_SERVER = "mm2.emwd.com"  # whose verdicts on the list's mail can be trusted

_END_OF_HEADERS = re.compile(rb"\n\r?\n|\Z")
_ID_HEADER = re.compile(rb"^(?:message-id|in-reply-to|references):.*(?:\n[ \t].*)*", re.I | re.M)


def write_files(root: Path, count: int) -> Path:
    """One file a message. Each round has a folder, so a message is never near its own repeat."""
    for messages in _rounds(count):
        for folder in {path.parent for path in messages}:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for path, raw in messages.items():
            (root / path).write_bytes(raw)
    return root


def write_mboxes(root: Path, count: int) -> Path:
    """The same, with an mbox file in place of each folder of messages."""
    for messages in _rounds(count):
        folders = defaultdict(list)
        for path, raw in messages.items():
            folders[root / path.parent].append(raw)
        for folder, contents in folders.items():
            folder.parent.mkdir(parents=True, exist_ok=True)
            Path(f"{folder}.mbox").write_bytes(mbox(*contents))
    return root


def _rounds(count: int) -> Iterator[dict[Path, bytes]]:
    originals = _originals()
    for number, start in enumerate(range(0, count, len(originals))):
        # A last, partial round is a fair sample of both archives.
        chosen = random.Random(0).sample(list(originals), min(count - start, len(originals)))
        yield {
            Path(f"{number:03}", name): (b"<%d." % number).join(originals[name])
            for name in sorted(chosen)
        }


@cache
def _originals() -> dict[str, list[bytes]]:
    files = (each for archive in ARCHIVES for each in members(real_mail(archive)).items())
    return {name: _split_at_ids(raw) for name, raw in files}


def _split_at_ids(raw: bytes) -> list[bytes]:
    """At the "<" of its own id and of those it answers, so that each round has its own threads."""
    headers = _ID_HEADER.finditer(raw, 0, _END_OF_HEADERS.search(raw).start())
    cuts = [at for each in headers for at in range(*each.span()) if raw[at] == ord("<")]
    return [raw[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, None], strict=True)]
