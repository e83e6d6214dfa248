"""Any number of rows with the width and skew of a company's mail.

The demo's ordinary messages go through the real parser. Each copy of one then gets its own parties,
ids, subject, link targets and hashes, so that the rows do not compress better than real ones.
"""

import itertools
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from string import ascii_lowercase
from typing import Any

from demo.company import COMPANIES, generate_mail
from ingestion.parsing.identity import event_id, id_hash
from ingestion.parsing.message import parse_message
from ingestion.parsing.origin import Origin

Row = dict[str, Any]

COMPANY = COMPANIES[0]
DEPARTMENTS = ("Finance", "Sales", "Engineering", "Support", "Legal", "Operations", "People", "IT")
STAFF = [
    {"email": f"person{n}@{COMPANY.domain}", "department": DEPARTMENTS[n % len(DEPARTMENTS)]}
    for n in range(500)
]
OUTSIDE_DOMAINS = [
    "".join(random.Random(n).choices(ascii_lowercase, k=7 + n % 8)) + ".example"
    for n in range(20_000)
]
NEWEST = datetime(2026, 1, 1, tzinfo=UTC)
SPAN = timedelta(days=3 * 365)


def rows_newest_first(count: int) -> Iterator[Row]:
    chance = random.Random(1)
    templates = _templates()
    words = sorted({word for row in templates for word in row["excerpt"].split() if word.isalpha()})
    staff = _skewed(chance, [person["email"] for person in STAFF], exponent=0.5)
    domains = _skewed(chance, OUTSIDE_DOMAINS, exponent=1)

    def address_like(address: str) -> str:
        if address.endswith(f"@{COMPANY.domain}"):
            return next(staff)
        return f"contact{chance.randrange(8)}@{next(domains)}"

    def token() -> str:
        return chance.randbytes(16).hex()

    for number in range(count):
        row = chance.choice(templates)
        sender = address_like(row["from_address"])
        domain = sender.partition("@")[2]
        recipients = [
            each | {"address": address_like(each["address"])} for each in row["recipients"]
        ]
        addresses = [each["address"] for each in recipients]
        own = [address for address in addresses if address.endswith(f"@{COMPANY.domain}")]
        key, time = event_id(str(number)), NEWEST - SPAN * (number / count)
        yield row | {
            "id": key,
            "id_hash": id_hash(key),
            "fingerprint": id_hash(token()),
            "mailbox": sender if row["in_sent"] else own[0] if own else next(staff),
            "received_at": time,
            "sent_at": time - timedelta(seconds=chance.randrange(60)),
            "from_address": sender,
            "from_header": f"{row['from_name']} <{sender}>",
            "from_domain": domain,
            "from_registered_domain": domain,
            "return_path": sender,
            "recipients": recipients,
            "recipient_addresses": addresses,
            "recipient_domains": sorted({address.partition("@")[2] for address in addresses}),
            "subject": " ".join([row["subject"], *chance.choices(words, k=2)]),
            "message_id": f"{token()}@{domain}",
            "in_reply_to": row["in_reply_to"] and f"{token()}@{domain}",
            "reference_ids": [f"{token()}@{domain}" for _ in row["reference_ids"]],
            "links": [each | {"url": f"{each['url']}?id={token()}"} for each in row["links"]],
            "attachments": [each | {"sha256": token() + token()} for each in row["attachments"]],
            "sensitive": [each | {"hash": event_id(domain)} for each in row["sensitive"]],
            "excerpt": " ".join([row["excerpt"], *chance.choices(words, k=20)]),
        }


def _templates() -> list[Row]:
    return [
        parse_message(
            copy.raw,
            Origin(
                mailbox=copy.mailbox,
                folder=copy.folder,
                in_sent=copy.folder == "sent",
                trust=COMPANY.provider,
                own_domains=(COMPANY.domain,),
            ),
            b"benchmark",
        )
        for copy in generate_mail(COMPANY, NEWEST.date(), days=120)
        if copy.case is None
    ]


def _skewed(chance: random.Random, values: list[str], exponent: float) -> Iterator[str]:
    """Zipf's law: a few are very common, and most are rare."""
    weights = list(itertools.accumulate(rank**-exponent for rank in range(1, len(values) + 1)))
    while True:
        yield from chance.choices(values, cum_weights=weights, k=1_000)
