import itertools

from django.utils import timezone

from analytics.alerts.models import Alert, Severity

_campaigns = itertools.count()


def live_alert(**fields):
    """An alert as detection leaves it, without the cost of running a rule."""
    now = timezone.now()
    usual = {
        "rule": "lookalike_domain",
        "campaign": str(next(_campaigns)),
        "severity": Severity.HIGH,
        "title": "Something imitates something",
        "reasons": ["It is one letter away."],
        "people": ["pat@northwind.example"],
        "events": 1,
        "first_at": now,
        "last_at": now,
        "is_historic": False,
    }
    return Alert.objects.create(**usual | fields)


def change(alert, **fields):
    Alert.objects.filter(pk=alert.pk).update(**fields)
