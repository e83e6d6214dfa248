"""The base of every model page in the console, and the tenant's own settings."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest

from tenants.audit.changes import AuditedChanges
from tenants.models import Membership, Role
from tenants.permissions import Permission, can


class TenantAdmin(AuditedChanges):
    """Asks the membership, never Django's model permissions. None means that nobody may."""

    view_needs: Permission = Permission.VIEW
    add_needs: Permission | None = None
    change_needs: Permission | None = None
    delete_needs: Permission | None = None

    # What an empty list says, and the command that fills it.
    empty_hint = ""
    empty_command = ""

    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return can(request, self.view_needs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.add_needs is not None and can(request, self.add_needs)

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return self.change_needs is not None and can(request, self.change_needs)

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return self.delete_needs is not None and can(request, self.delete_needs)


class DomainAdmin(TenantAdmin):
    add_needs = change_needs = delete_needs = Permission.MANAGE
    search_fields = ("name",)


def _is_last_owner(membership: Membership) -> bool:
    owners = Membership.objects.filter(role=Role.OWNER).values_list("pk", flat=True)
    return list(owners) == [membership.pk]


class MembershipForm(forms.ModelForm):
    def clean_role(self) -> Any:
        role = self.cleaned_data["role"]
        if role != Role.OWNER and _is_last_owner(self.instance):
            raise forms.ValidationError("Make someone else an owner first.")
        return role


class MembershipAdmin(TenantAdmin):
    """Owners edit memberships and never users, who span tenants."""

    view_needs = change_needs = delete_needs = Permission.MANAGE
    form = MembershipForm
    fields = ("email", "role")
    readonly_fields = ("email",)
    list_display = ("email", "role", "created_at")
    list_select_related = ("user",)
    ordering = ("user__email",)

    @admin.display(ordering="user__email")
    def email(self, membership: Membership) -> str:
        return membership.user.email

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request) and not (obj and _is_last_owner(obj))
