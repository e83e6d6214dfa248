from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from analytics.alerts.models import Alert
from tenants.audit.trail import audit


def open_alerts() -> QuerySet[Alert]:
    return Alert.objects.filter(is_silent=False).exclude(status=Alert.Status.RESOLVED)


@transaction.atomic
def set_status(request: HttpRequest, alerts: QuerySet[Alert], status: Alert.Status) -> int:
    ids = list(alerts.values_list("pk", flat=True))
    audit("alert.status_set", request=request, alerts=ids, status=status)
    return Alert.objects.filter(pk__in=ids).update(
        status=status, triaged_at=timezone.now(), is_silent=False
    )
