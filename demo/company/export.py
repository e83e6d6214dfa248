"""Writes the files an administrator would have to hand: mailbox exports and a staff list."""

import csv
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .cast import Company
from .delivery import Delivery

TAKEOUT_FILE = "Takeout/Mail/All mail Including Spam and Trash.mbox"
GMAIL_LABELS = {"inbox": "Inbox,Opened", "sent": "Sent", "spam": "Spam,Unread"}
OUTLOOK_FILES = {"inbox": "Inbox.mbox", "sent": "Sent Items.mbox", "spam": "Junk Email.mbox"}

FIRST_REFERENCE = re.compile(rb"^References: <(.+?)>", re.MULTILINE)
LOOKS_LIKE_SEPARATOR = re.compile(rb"^(>*From )", re.MULTILINE)


def write_export(company: Company, deliveries: Iterable[Delivery], folder: Path) -> None:
    """One folder for each mailbox, holding mbox files. A file with no mail is left out."""
    google = company.provider == "google"
    files: defaultdict[Path, list[Delivery]] = defaultdict(list)
    for delivery in deliveries:
        name = TAKEOUT_FILE if google else OUTLOOK_FILES[delivery.folder]
        files[Path(delivery.mailbox, name)].append(delivery)

    preamble = _takeout_preamble if google else _outlook_preamble
    for relative_path, contents in files.items():
        path = folder / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(preamble(copy).encode() + _escaped(copy) for copy in contents))


def write_directory(company: Company, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["email", "name", "department", "title", "vip"])
        writer.writerows(
            [person.email, person.name, person.department, person.title, str(person.vip).lower()]
            for person in company.staff
        )


def _takeout_preamble(delivery: Delivery) -> str:
    reference = FIRST_REFERENCE.search(delivery.raw)
    thread = reference[1].decode() if reference else delivery.message_id
    return (
        f"From {_gmail_id(delivery.mailbox, delivery.message_id)}@xxx"
        f" {delivery.received_at:%a %b %d %H:%M:%S %z %Y}\n"
        f"X-GM-THRID: {_gmail_id(delivery.mailbox, thread)}\n"
        f"X-Gmail-Labels: {GMAIL_LABELS[delivery.folder]}\n"
    )


def _gmail_id(mailbox: str, message_id: str) -> int:
    """Nineteen digits, and different in each mailbox for the same message, as Gmail's are."""
    digest = hashlib.sha256(f"{mailbox} {message_id}".encode()).digest()
    return 18 * 10**17 + int.from_bytes(digest[:7])


def _outlook_preamble(delivery: Delivery) -> str:
    return f"From MAILER-DAEMON {delivery.received_at.ctime()}\n"


def _escaped(delivery: Delivery) -> bytes:
    return LOOKS_LIKE_SEPARATOR.sub(rb">\1", delivery.raw.replace(b"\r\n", b"\n")) + b"\n"
