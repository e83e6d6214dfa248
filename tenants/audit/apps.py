from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in
from django.http import HttpRequest


def record_login(request: HttpRequest, user: Any, **kwargs: Any) -> None:
    from tenants.accounts.second_factor import owes_code
    from tenants.audit.trail import audit_account

    action = "user.password_accepted" if owes_code(request, user) else "user.logged_in"
    audit_account(action, user, request=request)


class AuditConfig(AppConfig):
    name = "tenants.audit"

    def ready(self) -> None:
        user_logged_in.connect(record_login)
