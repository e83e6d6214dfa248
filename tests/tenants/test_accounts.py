from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from analytics.alerts.models import Evidence
from analytics.detection.engine import detect
from core.models import Tally
from tenants.accounts import throttling
from tenants.accounts.models import User
from tenants.audit.models import AuditEvent
from tenants.invitations import invite
from tests.support.detection import only_rules
from tests.support.factories import PASSWORD
from tests.support.mail import message, store

pytestmark = pytest.mark.django_db

OFFICE, ELSEWHERE = "192.0.2.1", "198.51.100.7"
NEW = dict.fromkeys(["new_password1", "new_password2"], "a long new phrase")


def log_in(email, password=PASSWORD, ip=OFFICE):
    return Client().post("/admin/login/", {"username": email, "password": password}, REMOTE_ADDR=ip)


def test_guessing_shuts_out_one_address_from_one_network_known_or_not(northwind, cast):
    def answers(email):
        responses = [log_in(each, "guess") for each in [email, f" {email.upper()}"] * 6]
        return [(each.status_code, each.context["form"].errors) for each in responses]

    known = answers(cast.owner.email)
    assert known == answers("my-password@typed.example")
    assert [status for status, _ in known] == [200] * 10 + [429] * 2
    refused = log_in(cast.owner.email)
    assert "Try again in 15 minutes" in refused.text
    assert int(refused.headers["Retry-After"]) > 0

    ours = AuditEvent.across_tenants.filter(organisation=northwind, target=cast.owner.email)
    assert [each.action for each in ours.order_by("id")] == [
        *["user.login_failed"] * 10,
        "user.login_throttled",
    ]
    assert AuditEvent.across_tenants.filter(target="an unknown address").count() == 1
    assert "typed.example" not in str(list(AuditEvent.across_tenants.values()))

    assert log_in(cast.viewer.email).status_code == 302
    assert log_in(cast.owner.email, ip=ELSEWHERE).status_code == 302
    Tally.objects.update(ends_at=timezone.now())
    assert log_in(cast.owner.email).status_code == 302


@pytest.mark.parametrize("spread_over", ["networks", "addresses"])
def test_a_wide_attack_gets_fewer_guesses_and_shuts_nobody_out(cast, spread_over):
    email = cast.owner.email
    cap, who = {
        "networks": (throttling.FAILURES_FOR_ADDRESS, email),
        "addresses": (throttling.FAILURES_FROM_NETWORK, OFFICE),
    }[spread_over]
    for _ in range(cap.most - 1):
        cap.count(who)
    log_in(email, "the failure that spends it")
    assert [log_in(email).status_code for _ in range(3)] == [302] * 3
    assert [log_in(email, "guess").status_code for _ in range(3)] == [200, 200, 429]


def test_every_form_that_checks_a_password_shares_the_limit(client, tenant, cast):
    link = urlsplit(invite(cast.outsider.email, "viewer")).path
    client.force_login(cast.outsider)
    forms = [
        (link, "password", {}),
        ("/admin/password_change/", "old_password", NEW),
        ("/admin/login/", "password", {"username": cast.outsider.email}),
    ]
    for path, field, rest in (forms * 4)[:10]:
        assert client.post(path, rest | {field: "guess"}).status_code == 200
    for path, field, rest in forms:
        assert client.post(path, rest | {field: PASSWORD}).status_code == 429


def test_bad_input_at_the_login_is_a_form_error():
    for email in ("", "\0", "@", "a@" + "ü" * 240, "x" * 100_000):
        assert log_in(email).context["form"].errors


def test_changing_a_password_ends_other_sessions_and_owners_see_it(client, tenant, cast):
    other = Client()
    for each in (client, other):
        each.force_login(cast.viewer)
    page = client.post("/admin/password_change/", NEW | {"old_password": PASSWORD}, follow=True)
    assert "Your password is changed" in page.text
    assert other.get("/admin/").status_code == 302
    assert log_in(cast.viewer.email, NEW["new_password1"]).status_code == 302
    assert AuditEvent.objects.get(action="password.changed").actor == cast.viewer.email

    client.force_login(cast.operator)
    chosen = dict.fromkeys(["password1", "password2"], "set by an operator")
    client.post(f"/admin/accounts/user/{cast.viewer.pk}/password/", chosen)
    assert AuditEvent.objects.get(action="user.changed").actor == cast.operator.email


def test_a_time_zone_moves_the_times_shown_and_no_result(client, tenant, cast):
    store(message("a@northvvind.example"))
    only_rules("lookalike_domain")
    detect()
    Evidence.objects.update(occurred_at=datetime(2024, 1, 10, 23, 30, tzinfo=UTC))
    client.force_login(cast.viewer)

    def patterns():
        return client.get("/t/northwind/admin/patterns/")

    before = patterns()
    assert (before.context["zone"], "10 Jan 2024, 23:30" in before.text) == ("UTC", True)
    for zone in ("", "Mars/Olympus", "../../etc/passwd", "\0"):
        assert client.post("/admin/account/", {"time_zone": zone}).context["form"].errors
    client.post("/admin/account/", {"time_zone": "Asia/Hong_Kong", "is_superuser": "on"})
    assert not User.objects.get(pk=cast.viewer.pk).is_superuser

    after = patterns()
    assert (after.context["zone"], "11 Jan 2024, 07:30" in after.text) == ("Hong Kong time", True)
    assert after.context["chart"] == before.context["chart"]
    assert timezone.get_current_timezone_name() == "UTC"
