from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest

from core.hostile_text import reveal
from tenants.admin import TenantAdmin
from tenants.audit.models import AuditEvent
from tenants.permissions import Permission


class AuditAdmin(TenantAdmin):
    view_needs = Permission.MANAGE
    fields = ("at", "actor", "as_operator", "ip", "action", "what")
    list_display: tuple[str, ...] = ("at", "who", "action", "what")
    list_filter = ("action", "as_operator")
    search_fields = ("actor", "target")
    ordering = ("-id",)

    @admin.display(ordering="actor")
    def who(self, event: AuditEvent) -> str:
        return f"{event.actor} (operator)" if event.as_operator else event.actor

    @admin.display()
    def what(self, event: AuditEvent) -> str:
        details = (f"{name}: {value}" for name, value in event.details.items())
        return reveal(" · ".join(filter(None, [event.target, *details])))


class SiteAuditAdmin(AuditAdmin):
    list_display = ("at", "organisation", "actor", "action", "what")
    list_select_related = ("organisation",)

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return request.user.has_perm("audit.view_siteauditevent")
