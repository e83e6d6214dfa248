"""The four steps of connecting. On a running connection, the same pages change its settings."""

from typing import Any

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from core.sites import console_site
from ingestion.connections import estimates
from ingestion.connections.forms import HISTORY, MailboxesForm, PeopleForm
from ingestion.connections.models import Connection
from ingestion.providers.base import MailProvider, Provider
from ingestion.providers.errors import ProviderError
from ingestion.providers.records import Check
from ingestion.providers.registry import make_provider, provider_class, provider_classes
from ingestion.sync.directory import apply_directory, apply_selection, ensure_sources
from ingestion.sync.sync_jobs import request_backfill, request_sync, start_connection
from ingestion.sync.tasks import sync_soon
from tenants.audit.trail import audit

CREDENTIAL_FIELDS = [
    *("config", "encrypted_secret", "expires_at", "checks"),
    *("needs_identifying", "requested_at", "retry_at"),
]
STEPS = {"credentials": "Credentials", "test": "Test", "mailboxes": "Mailboxes", "people": "People"}


def page_of(connection: Connection, name: str = "change") -> str:
    return reverse(f"admin:connections_connection_{name}", args=[connection.pk])


def add(request: HttpRequest) -> HttpResponse:
    offered = {name: each for name, each in provider_classes().items() if each.is_offered}
    if (chosen := request.GET.get("provider")) is None:
        tiles = [(name, p.label, issubclass(p, MailProvider)) for name, p in offered.items()]
        context = {"title": "Connect your organisation", "providers": tiles}
        return render(request, "ingestion/connection/choose.html", _with_menu(request, context))
    if chosen not in offered:
        raise Http404
    return credentials(request, Connection(provider=chosen))


def credentials(request: HttpRequest, connection: Connection) -> HttpResponse:
    vendor = provider_class(connection.provider)
    given = (request.POST, request.FILES) if request.method == "POST" else ()
    form = vendor.form(*given, kept=connection.credentials if connection.pk else None)
    if not form.is_valid():
        return _step(request, connection, "credentials", form=form, guide=vendor.guide)
    connection.credentials, connection.checks = form.credentials(), []
    connection.needs_identifying = bool(connection.vendor_id)
    connection.requested_at, connection.retry_at = timezone.now(), None
    connection.save(update_fields=CREDENTIAL_FIELDS if connection.pk else None)
    audit("connection.credentials_set", request=request, target=str(connection))
    return redirect(page_of(connection, "test"))


def test(request: HttpRequest, connection: Connection) -> HttpResponse:
    if "download" in request.POST and "certificate" in connection.config:
        headers = {"Content-Disposition": 'attachment; filename="mailward.crt"'}
        pem = connection.config["certificate"]
        return HttpResponse(pem, "application/x-pem-file", headers=headers)
    if request.method == "POST":
        connection.checks = _run_checks(connection)
        connection.save(update_fields=["checks", "sizes"])
        audit("connection.tested", request=request, target=str(connection))
        if _has_passed(connection) and connection.state == Connection.State.ACTIVE:
            request_sync(connection)
            sync_soon(connection.pk)
        return redirect(request.path)
    checks = [Check(*each) for each in connection.checks]
    return _step(request, connection, "test", checks=checks, has_passed=_has_passed(connection))


def mailboxes(request: HttpRequest, connection: Connection) -> HttpResponse:
    provider = _provider(connection)
    if not _may_go_on(connection):
        return redirect(page_of(connection, "test"))
    if not isinstance(provider, MailProvider):
        return redirect(page_of(connection, "people"))
    form = MailboxesForm(request.POST if request.method == "POST" else None, connection)
    if form.is_valid():
        connection.only, connection.excluded = (
            form.cleaned_data["only"],
            form.cleaned_data["excluded"],
        )
        if "estimate" not in request.POST:
            connection.save(update_fields=["only", "excluded"])
            apply_selection(connection)
            _set_history(connection, form)
            choice = {name: request.POST.get(name, "")[:10_000] for name in form.fields}
            audit("connection.mailboxes_set", request=request, target=str(connection), **choice)
            return redirect(_next_page(connection, "people"))
        estimates.measure(connection, provider)
    chosen = len(estimates.chosen_mailboxes(connection))
    return _step(
        request,
        connection,
        "mailboxes",
        form=form,
        chosen=chosen,
        options=[
            (key, label, estimates.estimate(connection, provider, chosen, days))
            for key, (label, days) in HISTORY.items()
        ],
    )


def people(request: HttpRequest, connection: Connection) -> HttpResponse:
    if not _may_go_on(connection):
        return redirect(page_of(connection, "test"))
    form = PeopleForm(request.POST if request.method == "POST" else None, connection)
    if not form.is_valid():
        return _step(request, connection, "people", form=form)
    with transaction.atomic():
        form.save_marks()
        connection.gateway = form.cleaned_data["gateway"].lower()
        connection.save(update_fields=["gateway"])
        audit("connection.people_set", request=request, gateway=connection.gateway)
        if connection.state == Connection.State.DRAFT:
            start_connection(connection)
            sync_soon(connection.pk)
    return redirect(page_of(connection))


def _run_checks(connection: Connection) -> list[Check]:
    """A test that passes also reads the directory, which the next two steps need."""
    provider = _provider(connection)
    checks = provider.test()
    if isinstance(provider, MailProvider) and all(check.state != "failed" for check in checks):
        try:
            directory = provider.directory()
            with transaction.atomic():
                ensure_sources(connection, provider)
                apply_directory(connection, directory)
            estimates.measure(connection, provider)
        except ProviderError as error:
            checks.append(Check("Reading the directory", "failed", str(error)))
    return checks


def _set_history(connection: Connection, form: MailboxesForm) -> None:
    since, is_draft = form.since(), connection.state == Connection.State.DRAFT
    if since is None or not (is_draft or since < connection.since):
        return
    if not is_draft:
        request_backfill(connection, since, connection.since)
    connection.since = since
    connection.save(update_fields=["since"])


def _provider(connection: Connection) -> Provider:
    return make_provider(connection.provider, connection.credentials)


def _has_passed(connection: Connection) -> bool:
    return bool(connection.checks) and all(state != "failed" for _, state, _ in connection.checks)


def _may_go_on(connection: Connection) -> bool:
    return connection.state != Connection.State.DRAFT or _has_passed(connection)


def _next_page(connection: Connection, step: str) -> str:
    return page_of(connection, step if connection.state == Connection.State.DRAFT else "change")


def _step(request: HttpRequest, connection: Connection, step: str, **context: Any) -> HttpResponse:
    is_draft = connection.state == Connection.State.DRAFT
    context |= {
        "title": f"Connect {connection}" if is_draft else str(connection),
        "connection": connection,
        "is_draft": is_draft,
        "steps": [
            (label, connection.pk and page_of(connection, name), name == step)
            for name, label in STEPS.items()
        ],
    }
    return render(request, f"ingestion/connection/{step}.html", _with_menu(request, context))


def _with_menu(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    return console_site.each_context(request) | context
