"""Who may look at the organisation's mail in Mailward, and who did."""

from collections import Counter, defaultdict

from django.db.models import Count, Max, Q, QuerySet

from analytics.exports.auditor.table import Table
from analytics.exports.period import Period
from analytics.query.events import Events
from ingestion.store.tables import TEXT
from tenants.audit.models import AuditEvent
from tenants.models import Membership

OPENED = Q(action="message.viewed")
READINGS = {
    "Messages opened": OPENED,
    "With excerpt": OPENED & Q(details__excerpt=True),
    "Originals fetched": Q(action__endswith=".fetched"),
    "Other views": Q(action__endswith=".viewed") & ~OPENED,
    "Searches": Q(action__endswith=".searched") | Q(action__endswith=".swept"),
    "SQL queries": Q(action="sql.run"),
    "Exports": Q(action__endswith=".exported") | Q(action="case.reported"),
}


def members() -> list[Table]:
    last_seen = dict(AuditEvent.objects.values_list("actor").annotate(Max("at")))
    memberships = Membership.objects.select_related("user").order_by("user__email")
    rows = [
        (each.user.email, each.get_role_display(), each.created_at, last_seen.get(each.user.email))
        for each in memberships
    ]
    columns = ["Member", "Role", "Since", "Last in the audit trail"]
    return [Table("Members today", columns, rows, note="Operators may enter as well.")]


def readers(events: Events, period: Period) -> list[Table]:
    trail = AuditEvent.objects.filter(at__gte=period.start, at__lt=period.end)
    return [_by_person(trail), _by_mailbox(events, trail)]


def _by_person(trail: QuerySet[AuditEvent]) -> Table:
    counts = {f"count_{n}": Count("id", filter=kind) for n, kind in enumerate(READINGS.values())}
    rows = trail.values_list("actor", "as_operator").annotate(**counts).order_by("actor")
    return Table(
        "By person",
        ["Who", *READINGS],
        [(_who(actor, is_operator), *found) for actor, is_operator, *found in rows if any(found)],
        empty="Nobody read anything in the period.",
        note="The audit trail has each search, query and export in full.",
    )


def _by_mailbox(events: Events, trail: QuerySet[AuditEvent]) -> Table:
    opened = list(trail.filter(OPENED).values_list("actor", "as_operator", "target").distinct())
    events.add_table("opened", [{"id": email_id} for *_, email_id in opened], id=TEXT)
    stored = events.rows("SELECT id, mailbox FROM emails SEMI JOIN opened USING (id)")
    mailbox_of = {row["id"]: row["mailbox"] for row in stored}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for actor, is_operator, email_id in opened:
        counts[_who(actor, is_operator)][mailbox_of.get(email_id, "(no longer stored)")] += 1
    return Table(
        "Whose mail was opened",
        ["Who", "Mailbox", "Different messages"],
        [(who, *line) for who in sorted(counts) for line in counts[who].most_common()],
        empty="Nobody opened a message in the period.",
    )


def _who(actor: str, is_operator: bool) -> str:
    return f"{actor} (operator)" if is_operator else actor
