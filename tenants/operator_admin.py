from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html

from tenants.audit.changes import AuditedChanges
from tenants.models import Organisation


class OrganisationAdmin(AuditedChanges):
    fields = ("name", "slug", "is_approved", "keeps_excerpts")
    list_display = ("name", "slug", "is_approved", "created_at", "console")
    list_filter = ("is_approved",)
    search_fields = ("name", "slug")

    @admin.display()
    def console(self, organisation: Organisation) -> str:
        return format_html('<a href="{}">Open</a>', organisation.console_path)

    def has_delete_permission(self, request: HttpRequest, obj: Organisation | None = None) -> bool:
        return False  # its console's Erasure page does it, and minds holds and files
