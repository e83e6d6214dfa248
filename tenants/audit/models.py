from typing import ClassVar, Self

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models

from tenants.models import Organisation
from tenants.scope import TenantManager


class AuditEvent(models.Model):
    """Who did what. A trigger refuses updates. Events such as logins have no organisation."""

    organisation = models.ForeignKey(Organisation, models.CASCADE, null=True, related_name="+")
    at = models.DateTimeField("time", auto_now_add=True)
    actor = models.CharField(max_length=254, help_text="An address, or 'command line'.")
    as_operator = models.BooleanField("operator", default=False)
    ip = models.GenericIPAddressField("IP address", null=True)
    action = models.CharField(max_length=100)
    target = models.TextField(blank=True)
    details = models.JSONField(default=dict, encoder=DjangoJSONEncoder)

    objects: ClassVar[TenantManager[Self]] = TenantManager()
    across_tenants: ClassVar[models.Manager[Self]] = models.Manager()

    class Meta:
        indexes = [models.Index(fields=["organisation", "-id"], name="audit_newest")]

    def __str__(self) -> str:
        return f"{self.action} by {self.actor}"


class SiteAuditEvent(AuditEvent):
    """The same table as operators see it."""

    class Meta:
        proxy = True
        default_manager_name = "across_tenants"
        verbose_name = "audit event"
