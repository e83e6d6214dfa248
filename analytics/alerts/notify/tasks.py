from django.utils import timezone

from analytics.alerts.notify.dispatch import dispatch
from analytics.alerts.notify.models import Delivery, News, Subscription, Webhook
from analytics.alerts.notify.outbox import deliver_due
from tenants.models import Organisation
from tenants.scope import scope
from tenants.tasks import run_later


def notify_where_due() -> None:
    """One query over indexes, however many organisations have nothing to tell."""
    now = timezone.now()
    with_work = [
        rows.order_by().values("organisation")
        for rows in (
            News.across_tenants.filter(is_fresh=True),
            Subscription.across_tenants.filter(due_at__lte=now),
            Webhook.across_tenants.filter(due_at__lte=now),
            Delivery.across_tenants.filter(next_attempt_at__lte=now),
        )
    ]
    for organisation in Organisation.objects.filter(pk__in=with_work[0].union(*with_work[1:])):
        with scope(organisation):
            run_later(notify)


def notify_of_fresh_news() -> None:
    if News.objects.filter(is_fresh=True).exists():
        run_later(notify)


def notify() -> None:
    dispatch()
    deliver_due()
