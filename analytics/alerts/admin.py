from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from analytics.alerts.models import Alert
from analytics.alerts.triage import set_status
from analytics.detection.rules import RULES, rule_title
from core.hostile_text import reveal
from tenants.admin import TenantAdmin
from tenants.permissions import Permission


class RuleFilter(admin.SimpleListFilter):
    title = parameter_name = "rule"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(rule.name, rule.title) for rule in RULES.values()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Alert]) -> QuerySet[Alert]:
        return queryset.filter(rule=self.value()) if self.value() else queryset


class AlertAdmin(TenantAdmin):
    change_needs = Permission.TRIAGE
    fields = ("status",)
    list_display = ("level", "what", "events", "last_at", "state")
    list_display_links = ("what",)
    list_filter = ("status", "severity", RuleFilter)
    search_fields = ("title", "people")
    actions = ("take_up", "resolve")
    change_form_template = "analytics/alert.html"
    empty_hint = "No alerts. The rules run by themselves whenever mail arrives."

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

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        alert = context["original"]
        context |= {
            "title": reveal(alert.title),
            "subtitle": None,
            "rule": RULES.get(alert.rule),
            "page": Paginator(alert.evidence.all(), 50).get_page(request.GET.get("page")),
        }
        return super().render_change_form(request, context, *args, **kwargs)
