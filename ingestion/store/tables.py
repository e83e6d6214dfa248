"""The columns of the event files, as DuckDB types. `docs/sql.md` says what each one means.

Files are read by column name, and a column or struct field that a file lacks reads as NULL.
So a later version may add either, and must never rename one or change its type.
"""

from dataclasses import dataclass

FORMAT_VERSION = 1

TEXT, TEXTS, FLAG, NUMBER, TIME = "VARCHAR", "VARCHAR[]", "BOOLEAN", "BIGINT", "TIMESTAMP"


@dataclass(frozen=True)
class Table:
    name: str
    time_column: str
    columns: dict[str, str]


def _records(**fields: str) -> str:
    return "STRUCT(" + ", ".join(f'"{name}" {type_}' for name, type_ in fields.items()) + ")[]"


_EVERY_EVENT = {"id": TEXT, "id_hash": NUMBER, "batch": NUMBER}

EMAILS = Table(
    "emails",
    "received_at",
    {
        **_EVERY_EVENT,
        "first_batch": NUMBER,
        "parser_version": NUMBER,
        "source": TEXT,
        "source_id": TEXT,
        "converted_from": TEXT,
        "journal_report_id": TEXT,
        "fingerprint": NUMBER,
        # This copy
        "mailbox": TEXT,
        "folder": TEXT,
        "labels": TEXTS,
        "in_sent": FLAG,
        "received_at": TIME,
        "time_source": TEXT,
        "sent_at": TIME,
        "size": NUMBER,
        "defects": TEXTS,
        # Who
        "from_address": TEXT,
        "from_name": TEXT,
        "from_domain": TEXT,
        "from_registered_domain": TEXT,
        "from_header": TEXT,
        "via_group": TEXT,
        "sender_address": TEXT,
        "return_path": TEXT,
        "reply_to": TEXTS,
        "reply_to_domains": TEXTS,
        "recipients": _records(kind=TEXT, address=TEXT, name=TEXT),
        "recipient_addresses": TEXTS,
        "recipient_domains": TEXTS,
        # Thread and list
        "subject": TEXT,
        "message_id": TEXT,
        "in_reply_to": TEXT,
        "reference_ids": TEXTS,
        "thread_id": TEXT,
        "list_id": TEXT,
        "list_address": TEXT,
        "has_unsubscribe": FLAG,
        "auto_submitted": TEXT,
        "precedence": TEXT,
        "content_type": TEXT,
        # What the trusted server said
        "auth_source": TEXT,
        "authenticated": FLAG,
        "vouching_domains": TEXTS,
        "spf": TEXT,
        "spf_domain": TEXT,
        "dkim": TEXT,
        "dkim_signatures": _records(result=TEXT, domain=TEXT),
        "dmarc": TEXT,
        "compauth": TEXT,
        "compauth_reason": TEXT,
        "arc": TEXT,
        "arc_sealer": TEXT,
        "client_ip": TEXT,
        "provider_origin": TEXT,
        "provider_category": TEXT,
        "provider_filtering": TEXT,
        # The body. DuckDB reads a list of structs whole, so each has a flat list to filter on.
        "attachments": _records(
            name=TEXT,
            declared_type=TEXT,
            sniffed_type=TEXT,
            size=NUMBER,
            sha256=TEXT,
            sha1=TEXT,
            md5=TEXT,
            inline=FLAG,
            in_attached_message=FLAG,
            encrypted=FLAG,
            has_macros=FLAG,
            has_script=FLAG,
            members=TEXTS,
            has_password_field=FLAG,
        ),
        "attachment_names": TEXTS,
        "links": _records(
            url=TEXT,
            host=TEXT,
            domain=TEXT,
            text=TEXT,
            text_domain=TEXT,
            wrapper=TEXT,
            wrapped_url=TEXT,
            opaque=FLAG,
            has_userinfo=FLAG,
            found_in=TEXT,
            file_name=TEXT,
        ),
        "link_domains": TEXTS,
        "has_calendar": FLAG,
        "has_phone_number": FLAG,
        "claimed_brand": TEXT,
        "from_claimed_brand": FLAG,
        "text_length": NUMBER,
        "signals": TEXTS,
        "phrases": _records(signal=TEXT, phrase=TEXT),
        "sensitive": _records(kind=TEXT, masked=TEXT, hash=TEXT, found_in=TEXT),
    },
)

EXCERPTS = Table(
    "excerpts",
    "received_at",
    {
        **_EVERY_EVENT,
        "mailbox": TEXT,
        "received_at": TIME,
        "excerpt": TEXT,
        "quotation": TEXT,
        # Here, so that it has the excerpts' rights and retention. It is stored with them off too.
        "text_signature": "USMALLINT[]",
    },
)

ACTIVITY = Table(
    "activity",
    "occurred_at",
    {
        **_EVERY_EVENT,
        "parser_version": NUMBER,
        "source": TEXT,
        "source_id": TEXT,
        "log": TEXT,
        "occurred_at": TIME,
        "actor": TEXT,
        "actor_id": TEXT,
        "action": TEXT,
        "raw_action": TEXT,
        "outcome": TEXT,
        "failure": TEXT,
        "error_code": TEXT,
        # Where from
        "ip": TEXT,
        "asn": NUMBER,
        "country": TEXT,
        "city": TEXT,
        "latitude": "DOUBLE",
        "longitude": "DOUBLE",
        "user_agent": TEXT,
        "device": TEXT,
        # How
        "app_id": TEXT,
        "app_name": TEXT,
        "scopes": TEXTS,
        "interactive": FLAG,
        "mfa_result": TEXT,
        "session_id": TEXT,
        "attempt_id": TEXT,
        # On what
        "target": TEXT,
        "target_id": TEXT,
        "target_addresses": TEXTS,
        "email_id": TEXT,
        "parameters": TEXT,
    },
)

# A copy that came by several routes has one row. Its other ids are kept here.
TWINS = Table(
    "twins", "received_at", {**_EVERY_EVENT, "received_at": TIME, "email_id": TEXT, "route": TEXT}
)

TABLES = {table.name: table for table in (EMAILS, EXCERPTS, ACTIVITY, TWINS)}
