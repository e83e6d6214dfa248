"""An importer as one would first write it: the standard library's parser, and a row at a time.

python plain_design.py FOLDER DATABASE

It extracts less than Mailward does: no wording, sensitive numbers, file types or text of files.
"""

import email
import email.policy
import hashlib
import re
import sys
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import duckdb

ROWS_PER_COMMIT = 1_000
URL = re.compile(r"https?://[^\s<>\"]+")
TABLE = """
    CREATE TABLE IF NOT EXISTS emails (
        id VARCHAR PRIMARY KEY, folder VARCHAR, size BIGINT, message_id VARCHAR,
        in_reply_to VARCHAR, sent_at TIMESTAMPTZ, from_address VARCHAR, from_name VARCHAR,
        reply_to VARCHAR[], recipients VARCHAR[], subject VARCHAR, authentication VARCHAR,
        attachment_names VARCHAR[], attachment_hashes VARCHAR[], links VARCHAR[], excerpt VARCHAR
    )
"""
INSERT = f"INSERT INTO emails VALUES ({', '.join('?' * 16)}) ON CONFLICT DO NOTHING"


def import_folder(folder: Path, database: Path) -> None:
    # Two favours, each of which makes it quicker: DuckDB would look for pandas again for every
    # value, and would wake its other threads for every row.
    sys.modules["pandas"] = None
    with duckdb.connect(database, config={"threads": 1}) as connection:
        connection.execute(TABLE)
        connection.begin()
        for number, path in enumerate(filter(Path.is_file, sorted(folder.rglob("*"))), 1):
            try:
                row = read_row(path)
            except Exception as error:
                print(f"{path}: {error!r}", file=sys.stderr)
                continue
            connection.execute(INSERT, row)
            if number % ROWS_PER_COMMIT == 0:
                connection.commit()
                connection.begin()
        connection.commit()


def read_row(path: Path) -> list[Any]:
    raw = path.read_bytes()
    message = email.message_from_bytes(raw, policy=email.policy.default)
    sender, date = message["from"], message["date"]
    author = sender.addresses[0] if sender and sender.addresses else None
    body = message.get_body(("plain", "html"))
    text = body.get_content() if body else ""
    files = [part for part in message.walk() if part.get_filename()]
    return [
        hashlib.sha256(bytes(path.parent) + raw).hexdigest(),
        str(path.parent),
        len(raw),
        header(message, "message-id"),
        header(message, "in-reply-to"),
        date and date.datetime,
        author and author.addr_spec.lower(),
        author and author.display_name,
        addresses(message, "reply-to"),
        addresses(message, "to", "cc", "bcc"),
        header(message, "subject"),
        header(message, "authentication-results"),
        [part.get_filename() for part in files],
        [hashlib.sha256(part.get_payload(decode=True) or b"").hexdigest() for part in files],
        list(dict.fromkeys(URL.findall(text))),
        text[:1_000],
    ]


def header(message: EmailMessage, name: str) -> str | None:
    return str(message.get(name, "")) or None


def addresses(message: EmailMessage, *names: str) -> list[str]:
    headers = (each for name in names for each in message.get_all(name, ()))
    return [address.addr_spec.lower() for each in headers for address in each.addresses]


if __name__ == "__main__":
    import_folder(*map(Path, sys.argv[1:]))
