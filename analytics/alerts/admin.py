from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.html import format_html

from analytics.alerts.models import Alert, Evidence
from analytics.alerts.triage import set_status
from analytics.detection.models import ApprovedAccount
from analytics.detection.tasks import detect_soon
from analytics.detection.tuning import all_rules, find_rule, rule_title
from analytics.tuning.forms import ApprovalForm
from core.hostile_text import reveal
from tenants.admin import TenantAdmin
from tenants.audit.trail import audit
from tenants.permissions import Permission, can


class RuleFilter(admin.SimpleListFilter):
    title = parameter_name = "rule"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(rule.name, rule.title) for rule in all_rules().values()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Alert]) -> QuerySet[Alert]:
        name = (self.value() or "").replace("\0", "")
        return queryset.filter(rule=name) if name else queryset


class SilentFilter(admin.SimpleListFilter):
    title = "silent rules"
    parameter_name = "silent"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("too", "Shown"), ("only", "Only those")]

    def choices(self, changelist: Any) -> Any:
        hidden, *others = super().choices(changelist)
        return [{**hidden, "display": "Hidden"}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Alert]) -> QuerySet[Alert]:
        return queryset if self.value() == "too" else queryset.filter(is_silent=bool(self.value()))


class AlertAdmin(TenantAdmin):
    change_needs = Permission.TRIAGE
    fields = ("status",)
    list_display = ("level", "what", "events", "last_at", "state")
    list_display_links = ("what",)
    list_filter = ("status", "severity", SilentFilter, RuleFilter)
    search_fields = ("title", "people")
    actions = ("take_up", "resolve")
    change_form_template = "analytics/alert.html"
    empty_hint = "No alerts. The rules run by themselves whenever mail or activity arrives."

    @admin.display(description="severity", ordering="severity")
    def level(self, alert: Alert) -> str:
        label = alert.get_severity_display()
        return format_html('<span class="badge {}">{}</span>', label.lower(), label)

    @admin.display(description="alert", ordering="title")
    def what(self, alert: Alert) -> str:
        return format_html("{}<small>{}</small>", reveal(alert.title), rule_title(alert.rule))

    @admin.display(description="status", ordering="status")
    def state(self, alert: Alert) -> str:
        return alert.get_status_display()

    @admin.action(description="Mark as in progress", permissions=["change"])
    def take_up(self, request: HttpRequest, alerts: QuerySet[Alert]) -> None:
        count = set_status(request, alerts, Alert.Status.IN_PROGRESS)
        self.message_user(request, f"Marked {count} as in progress.")

    @admin.action(description="Mark as resolved", permissions=["change"])
    def resolve(self, request: HttpRequest, alerts: QuerySet[Alert]) -> None:
        count = set_status(request, alerts, Alert.Status.RESOLVED)
        self.message_user(request, f"Marked {count} as resolved.")

    def save_model(self, request: HttpRequest, obj: Alert, form: Any, change: bool) -> None:
        # Only the status: detection may have added to the alert since the form was loaded.
        set_status(request, Alert.objects.filter(pk=obj.pk), Alert.Status(obj.status))

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        """`set_status` has written the audit event."""

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.approve)
        return [path("<int:id>/approve/", view, name="alerts_alert_approve"), *super().get_urls()]

    def approve(self, request: HttpRequest, id: int) -> HttpResponse:
        """The alert is resolved rather than withdrawn, so the record of the check stays."""
        alert, form = get_object_or_404(Alert.objects, pk=id), ApprovalForm(request.POST)
        if not can(request, Permission.TUNE):
            raise PermissionDenied
        if form.is_valid() and (account := _unapproved_account(alert.evidence.all()[0])):
            account.reason = form.cleaned_data["reason"]
            account.made_by = request.user.get_username()
            account.save()
            audit("account.approved", request=request, target=str(account), reason=account.reason)
            set_status(request, Alert.objects.filter(pk=id), Alert.Status.RESOLVED)
            detect_soon()
            self.message_user(request, f"Approved {account}.")
        elif request.method == "POST" and not form.is_valid():
            self.message_user(request, "Say how you checked the account.", "error")
        return redirect("admin:alerts_alert_change", id)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        alert = context["original"]
        rule, worst = find_rule(alert.rule), alert.evidence.order_by("-severity", "occurred_at")[0]
        if can(request, Permission.TUNE) and rule:
            context["allowable"] = worst.allowable
            if account := _unapproved_account(worst):
                context |= {"approval": ApprovalForm(), "account": account.masked}
        context |= {
            "title": reveal(alert.title),
            "subtitle": None,
            "rule": rule,
            "is_chain": bool(rule and rule.follows),
            "page": Paginator(alert.evidence.all(), 50).get_page(request.GET.get("page")),
        }
        return super().render_change_form(request, context, *args, **kwargs)


def _unapproved_account(evidence: Evidence) -> ApprovedAccount | None:
    key = {name: evidence.snapshot.get(name) for name in ("supplier", "account_hash")}
    if not key["account_hash"] or ApprovedAccount.objects.filter(**key).exists():
        return None
    return ApprovedAccount(**key, masked=evidence.snapshot["account"])
