"""The data that rules need, and how to tell whether a tenant has it."""

from collections.abc import Iterable
from enum import Enum

from analytics.query.events import Events


class Need(Enum):
    """Each has its name on a page, its table, and what one row of it must show."""

    MAIL = "mail", "emails", "true"
    BODIES = "message bodies", "emails", "text_length IS NOT NULL"
    ATTACHMENTS = "attachments", "emails", "len(attachment_names) > 0"
    VERDICTS = "verdicts from a trusted server", "emails", "auth_source IS NOT NULL"
    THREADS = "thread headers", "emails", "in_reply_to IS NOT NULL OR len(reference_ids) > 0"
    SENT_MAIL = "sent mail", "emails", "in_sent"
    OWN_DOMAINS = "own domains", "own_domains", "true"
    NAMES = "people with names", "people", "name != ''"
    FINANCE = "people marked as finance", "people", "finance OR department ILIKE '%financ%'"
    LEAVERS = "leaving dates", "people", "leaves_on IS NOT NULL"
    SIGN_INS = "sign-in logs", "activity", "action = 'sign_in'"
    COORDINATES = "places of sign-ins", "activity", "action = 'sign_in' AND latitude IS NOT NULL"
    AUDIT = "audit logs or mailbox settings", "activity", "action NOT SIMILAR TO '(sign|mail)_.*'"
    FILE_LOGS = "file logs", "activity", "starts_with(action, 'file_')"

    def __init__(self, label: str, table: str, condition: str) -> None:
        self.label, self.table, self.condition = label, table, condition


def lacking(events: Events, needs: Iterable[Need]) -> set[Need]:
    return {
        need
        for need in set(needs)
        if not events.rows(f"SELECT 1 FROM {need.table} WHERE {need.condition} LIMIT 1")
    }
