from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest
from django.urls import URLPattern

from tenants.audit.trail import audit


class AuditedChanges(admin.ModelAdmin):
    """Writes changes to our audit trail instead of Django's log, which knows no tenant."""

    change_form_template = "admin/audited_change_form.html"

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if not (url.name or "").endswith("_history")]

    def log_addition(self, request: HttpRequest, obj: Model, message: Any) -> Any:
        self._audit(request, obj, "added")

    def log_change(self, request: HttpRequest, obj: Model, message: Any) -> Any:
        fields = [name for entry in message for name in entry.get("changed", {}).get("fields", ())]
        self._audit(request, obj, "changed", fields=fields)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            self._audit(request, row, "deleted")

    def _audit(self, request: HttpRequest, row: Model, verb: str, **details: Any) -> None:
        audit(f"{self.opts.model_name}.{verb}", request=request, target=str(row), **details)
