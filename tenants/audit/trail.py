from typing import Any

from django.http import HttpRequest

from core.client_ip import client_ip
from tenants.accounts.models import User
from tenants.audit.models import AuditEvent
from tenants.scope import current_tenant_or_none


def audit(
    action: str, *, request: HttpRequest | None = None, target: str = "", **details: Any
) -> None:
    """Record `action` in the current tenant's trail, or the site's if there is no tenant."""
    event = AuditEvent(
        organisation=current_tenant_or_none(), action=action, target=target, details=details
    )
    if request is None:
        event.actor, event.as_operator = "command line", True
    else:
        event.ip = client_ip(request)
        if isinstance(user := getattr(request, "user", None), User):
            event.actor, event.as_operator = user.email, user.is_superuser
        else:
            event.actor = "anonymous"
    event.save()
