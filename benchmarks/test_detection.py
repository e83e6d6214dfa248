"""False alarms on ordinary mail.

scripts/test -s benchmarks/test_detection.py
"""

import pytest
from django.db.models import Max

from analytics.alerts.models import Alert, Evidence, Severity
from analytics.detection.engine import detect
from analytics.query.events import open_events
from benchmarks.ordinary_mail import CORPORA
from core.hostile_text import reveal
from tenants.scope import scope
from tests.support.factories import OrganisationFactory

MESSAGES_PER_MEDIUM = 2_000
MESSAGES_PER_HIGH = 10_000


@pytest.fixture
def empty_tenant(db):
    with scope(OrganisationFactory()):
        yield


@pytest.fixture(scope="module")
def false_alarms():
    """Rows and remarks, which are printed once every set of mail has had its turn."""
    rows, remarks = [], []
    yield rows, remarks
    print("\n\nFalse alarms on ordinary mail: messages, by the severity of their alert\n")
    print(f"{'':20}{'messages':>10}{'medium+':>10}{'high+':>10}{'low':>10}")
    for name, *counts in rows:
        print(f"{name:20}" + "".join(f"{count:>10,}" for count in counts))
    print("", *remarks, sep="\n")


@pytest.mark.parametrize("corpus", CORPORA, ids=lambda corpus: corpus.name)
def test_ordinary_mail_raises_few_alarms(empty_tenant, tmp_path, false_alarms, corpus):
    corpus.load(tmp_path)
    assert detect().failures == {}
    with open_events(background=True) as events:
        [messages] = events.column("SELECT count(*) FROM emails")
    by_message = Evidence.objects.order_by().values("event_id")
    worst = [row["worst"] for row in by_message.annotate(worst=Max("alert__severity"))]
    medium = sum(severity >= Severity.MEDIUM for severity in worst)
    high = sum(severity >= Severity.HIGH for severity in worst)

    rows, remarks = false_alarms
    rows.append((corpus.name, messages, medium, high, len(worst) - medium))
    remarks += [
        f"{corpus.name}: {alert.get_severity_display()}, {alert.rule}, {alert.events} from "
        f"{alert.first_at:%Y-%m-%d}: {reveal(alert.title)} ({reveal(' '.join(alert.reasons))})"
        for alert in Alert.objects.filter(severity__gte=Severity.MEDIUM)
    ]
    assert medium <= messages / MESSAGES_PER_MEDIUM
    assert high <= messages / MESSAGES_PER_HIGH
