import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from tenants.accounts.models import User
from tenants.models import Invitation, Membership, Role

LIFETIME = timedelta(days=7)


def invite(email: str, role: Role) -> str:
    """A one-time link into the current tenant. It replaces earlier ones for that address."""
    token = secrets.token_urlsafe(32)
    Invitation.objects.update_or_create(
        email=email.lower(),
        defaults={
            "role": role,
            "token_hash": _hash(token),
            "expires_at": timezone.now() + LIFETIME,
        },
    )
    # Not `reverse`, which inside a console gives that tenant's routes.
    return f"{settings.SITE_URL}/invitation/{token}/"


def lock_invitation(token: str) -> Invitation | None:
    live = Invitation.across_tenants.filter(expires_at__gt=timezone.now())
    return live.select_for_update().filter(token_hash=_hash(token)).first()


def accept(invitation: Invitation, user: User) -> None:
    Membership.objects.update_or_create(user=user, defaults={"role": invitation.role})
    invitation.delete()


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
