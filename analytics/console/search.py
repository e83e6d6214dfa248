"""The search is a GET form, so its address is the link to share."""

from datetime import date, datetime
from operator import itemgetter
from typing import Any

from django.db.models import Max
from django.http import HttpRequest

from analytics.alerts.models import Evidence, Severity
from analytics.console import charts
from analytics.console.pages import DIRECTIONS, console_page, search_url
from analytics.console.periods import span_of_mail
from analytics.console.search_form import SearchForm
from analytics.query.events import Events, Row, open_events
from tenants.audit.trail import audit

PAGE_SIZE = 50


@console_page("analytics/search.html", "Search mail")
def search(request: HttpRequest) -> dict[str, Any]:
    form = SearchForm({name: request.GET.get(name, "") for name in SearchForm.base_fields})
    if not form.is_valid():
        return {"form": form}
    filters = {name: value for name, value in form.data.items() if value and name != "before"}
    audit("mail.searched", request=request, **filters)

    with open_events() as events:
        span = span_of_mail(events)
        if span is None:
            return {"form": form, "is_empty": True}
        since = form.cleaned_data["since"] or span.start_of(form.cleaned_data["period"])
        condition, values = form.condition(since)
        days = events.rows(
            "SELECT received_at::DATE AS day, direction, count(*) AS messages "
            f"FROM emails WHERE {condition} GROUP BY ALL",
            **values,
        )
        start = _start_of_page(days, form.cleaned_data["before"])
        rows = _page(events, *form.condition(start)) if start else []

    until = form.cleaned_data["until"]
    context = {
        "form": form,
        "total": sum(day["messages"] for day in days),
        "since": since,
        "until": until,
        "span": span,
        "rows": _with_alerts(rows[:PAGE_SIZE]),
        "newest_url": search_url(**filters) if form.cleaned_data["before"] else None,
    }
    if len(rows) > PAGE_SIZE:
        last_shown = rows[PAGE_SIZE - 1]
        cursor = f"{last_shown['received_at']:%Y-%m-%dT%H:%M:%S.%f}_{last_shown['id']}"
        context["older_url"] = search_url(**filters, before=cursor)
    first, last = max(since or span.first, span.first), min(until or span.last, span.last)
    if days and first < last:
        context["chart"] = charts.timeline(
            ((day["day"], day["direction"], day["messages"]) for day in days),
            DIRECTIONS,
            first,
            last,
            link=lambda since, until: search_url(**filters | {"since": since, "until": until}),
            height=80,
        )
    return context


def _start_of_page(days: list[Row], before: tuple[datetime, str] | None) -> date | None:
    """How far back the page reaches, so that the wide columns of older mail are never read."""
    start, messages = None, 0
    for row in sorted(days, key=itemgetter("day"), reverse=True):
        start = row["day"]
        if before is None or start < before[0].date():
            messages += row["messages"]
        if messages > PAGE_SIZE:
            break
    return start


def _page(events: Events, condition: str, values: dict[str, Any]) -> list[Row]:
    """One row more than a page. It starts after a row, so new mail does not shift the pages."""
    if values["before"]:
        condition += " AND received_at <= $time AND (received_at < $time OR id < $id)"
        values = values | dict(zip(("time", "id"), values["before"], strict=True))
    return events.rows(
        f"""
        SELECT id, received_at, direction, mailbox, folder, from_name, from_address, subject,
            authenticated, recipient_addresses[1] AS recipient,
            len(recipient_addresses) - 1 AS other_recipients, len(attachment_names) AS files
        FROM emails WHERE {condition}
        ORDER BY received_at DESC, id DESC LIMIT {PAGE_SIZE + 1}
        """,
        **values,
    )


def _with_alerts(rows: list[Row]) -> list[Row]:
    evidence = Evidence.objects.filter(event_id__in=[row["id"] for row in rows]).order_by()
    evidence = evidence.filter(alert__is_silent=False)
    worst = dict(evidence.values_list("event_id").annotate(Max("severity")))
    return [
        row
        | {
            "severity": Severity(worst[row["id"]]).label if row["id"] in worst else None,
            "direction_label": DIRECTIONS[row["direction"]],
        }
        for row in rows
    ]
