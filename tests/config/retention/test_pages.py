import pytest
from django_q.models import OrmQ

from config.ops.retention.models import Removal
from ingestion.keeping.models import Hold, Retention
from tenants.audit.models import AuditEvent
from tenants.models import Organisation
from tenants.tasks import run_in_tenant
from tests.support.mail import MAILBOX, message, store


@pytest.fixture
def post(client, cast, tenant):
    client.force_login(cast.owner)
    return lambda page, **data: client.post(f"/t/northwind/admin/{page}/", data, follow=True).text


def work():
    for task in OrmQ.objects.all():
        run_in_tenant(*task.args())
        task.delete()


def test_an_owner_previews_saves_and_applies_retention(post, cast):
    store(message())
    assert '<strong class="bad">1</strong>' in post("retention", events=30, preview=1)
    assert "greater than or equal to 30" in post("retention", audit=3, save=1)
    assert not Retention.objects.exists()
    post("retention", events=30, save=1)
    assert "Queued" in post("retention", apply=1)
    work()
    assert "Messages removed: 1" in post("retention")
    assert AuditEvent.objects.get(action="retention.changed").actor == cast.owner.email


def test_an_owner_holds_cancels_and_erases(post, cast):
    store(message())
    assert "Say whom to hold" in post("holds", on="person", reason="Matter 1")
    post("holds", on="person", address=MAILBOX.upper(), reason="Matter 1")
    assert "will wait until it is released" in post("erasure", addresses=MAILBOX)
    assert "not the same address" in post("erasure", addresses=MAILBOX, confirm="pat")
    assert "Another owner" in post("erasure", addresses=cast.owner.email, confirm=cast.owner.email)
    assert not Removal.objects.exists()

    post("erasure", addresses=MAILBOX, confirm=MAILBOX)
    work()
    assert "Waiting for a hold" in post("erasure")
    assert "Cancelled" in post("erasure", cancel=Removal.objects.get().pk)
    post("holds", release=Hold.objects.get().pk)
    post("erasure", addresses=MAILBOX, confirm=MAILBOX)
    work()
    assert "Messages removed: 1" in (page := post("erasure"))
    assert MAILBOX not in page
    assert set(AuditEvent.objects.filter(actor=cast.owner.email).values_list("action")) >= {
        *[("hold.placed",), ("hold.released",), ("erasure.requested",), ("erasure.cancelled",)]
    }

    assert "type northwind exactly" in post("erasure", organisation="Northwind Ltd")
    assert "is being erased" in post("erasure", organisation="northwind")
    work()
    assert not Organisation.objects.exists()
