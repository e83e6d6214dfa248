from typing import Any

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in
from django.http import HttpRequest


def record_login(request: HttpRequest, user: Any, **kwargs: Any) -> None:
    from tenants.audit.trail import audit

    audit("user.logged_in", request=request, target=user.email)


class AuditConfig(AppConfig):
    name = "tenants.audit"

    def ready(self) -> None:
        user_logged_in.connect(record_login)
