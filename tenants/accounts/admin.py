from django.contrib.admin import EmptyFieldListFilter
from django.contrib.auth import admin as auth_admin
from django.http import HttpRequest

from tenants.accounts.forms import NewUserForm
from tenants.accounts.models import User
from tenants.audit.changes import AuditedChanges


class UserAdmin(AuditedChanges, auth_admin.UserAdmin):
    add_form = NewUserForm
    add_fieldsets = ((None, {"fields": ("email", "name", "password1", "password2")}),)
    fieldsets = ((None, {"fields": ("email", "name", "password", "is_active", "is_superuser")}),)
    list_display = ("email", "name", "is_superuser", "is_active", "confirmed_at", "last_login")
    list_filter = ("is_superuser", "is_active", ("confirmed_at", EmptyFieldListFilter))
    search_fields = ("email", "name")
    ordering = ("email",)
    filter_horizontal = ()

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False  # deactivate instead: the audit trail names them
