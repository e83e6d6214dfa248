"""Providers' APIs, through django-anymail and a real HTTP server."""

import base64
import json
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.mail import EmailMultiAlternatives

from mailqueue import clock
from mailqueue.models import Attempt, Mail, Pace
from mailqueue.reputation.signed_ids import id_of
from mailqueue.reputation.unsubscribing import unsubscribe_url
from mailqueue.sending.sender import Sender
from tests.support.outbox import make_channel, queue, send_due

pytestmark = pytest.mark.django_db

KEY = "re_secret_key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        if self.server.reply is None:
            return
        status, body, headers = self.server.reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.reply = [], (200, {"id": "theirs-1"}, {})
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def channel_of(api, kind="resend"):
    ses = {
        "session_params": {"aws_access_key_id": "id", "aws_secret_access_key": KEY},
        "client_params": {"region_name": "eu-west-1", "endpoint_url": api.url},
    }
    options = {
        "resend": {"api_key": KEY, "api_url": api.url},
        "postmark": {"server_token": KEY, "api_url": api.url},
        "mailjet": {"api_key": "id", "secret_key": KEY, "api_url": api.url},
        "postal": {"api_key": KEY, "api_url": api.url, "webhook_key": "theirs"},
        "amazon_ses": ses,
    }
    return make_channel(kind=kind, secrets=options[kind], carries_marketing=True)


def first_attempt():
    queue()
    Sender().run(Attempt.objects.exists)
    return Attempt.objects.get()


def test_the_provider_gets_all_of_the_message_for_one_recipient(api):
    channel_of(api)
    message = EmailMultiAlternatives(
        "Grüße", "Text", "Zoë <z@sender.example>", ["a@people.example"], ["b@people.example"]
    )
    message.attach_alternative("<p>Text</p>", "text/html")
    message.attach("naïve.bin", b"\xff\x00", "application/octet-stream")
    message.reply_to = ["help@sender.example"]
    message.send()
    send_due()
    payloads = {json.loads(body)["to"][0]: json.loads(body) for _, body in api.got}
    assert set(payloads) == {"a@people.example", "b@people.example"}
    payload = payloads["a@people.example"]
    assert (payload["subject"], payload["text"], payload["html"]) == (
        "Grüße",
        "Text",
        "<p>Text</p>",
    )
    assert (payload["reply_to"], payload.get("cc")) == (["help@sender.example"], None)
    mail = Mail.objects.get(recipient=payload["to"][0])
    assert payload["headers"] == {
        "Message-ID": mail.message_id,
        "X-Mailward-ID": id_of(mail),
        "X-Metadata": json.dumps({"mailward_id": id_of(mail)}),
    }
    [attached] = payload["attachments"]
    assert (attached["filename"], base64.b64decode(attached["content"])) == ("naïve.bin", b"\xff\0")
    assert api.got[0][0]["Authorization"] == f"Bearer {KEY}"
    assert {each.reply for each in Attempt.objects.all()} == {"Accepted as theirs-1"}


@pytest.mark.parametrize("kind", ["resend", "postmark", "mailjet", "postal", "amazon_ses"])
def test_marketing_reaches_the_provider_with_its_id_and_a_whole_unsubscribe_link(api, kind):
    channel_of(api, kind)
    queue(domain=f"{'long' * 15}.example", stream="marketing")
    Sender().run(Attempt.objects.exists)
    mail, [(_, body)] = Mail.objects.get(), api.got
    if kind == "amazon_ses":
        body = base64.b64decode(json.loads(body)["Content"]["Raw"]["Data"])
    assert f"<{unsubscribe_url(mail.recipient)}>" in body.decode()
    assert b"List-Unsubscribe-Post" in body
    assert b"List-Unsubscribe=One-Click" in body
    assert id_of(mail) in body.decode()
    assert (b"mailward_id" in body) == (kind != "postal")


SES_THROTTLE = {"x-amzn-ErrorType": "TooManyRequestsException"}
INACTIVE = "Found inactive addresses: n0@people.example. Inactive recipients are ones that bounced."


@pytest.mark.parametrize(
    ("kind", "reply", "fault", "attempts"),
    [
        ("resend", (429, {"message": "Too many requests"}, {}), "channel_busy", 1),
        ("resend", (429, {"message": "You have reached your daily email quota"}, {}), "quota", 0),
        ("resend", (401, {"message": f"Bad key {KEY}"}, {}), "login", 0),
        ("resend", (403, {"message": "The domain is not verified"}, {}), "not_allowed", 0),
        ("resend", (503, {}, {}), "outage", 0),
        ("resend", (422, {"message": "Invalid `to` field"}, {}), "refused", 1),
        ("resend", (422, {"message": "Invalid `to`: throttle@people.example"}, {}), "refused", 1),
        ("resend", (422, {"message": "Invalid `from` field"}, {}), "not_allowed", 0),
        ("resend", (405, {}, {}), "not_allowed", 0),
        ("resend", (200, "not what we expect", {}), "unsure", 1),
        ("resend", None, "unsure", 1),
        ("postmark", (422, {"ErrorCode": 406, "Message": INACTIVE}, {}), "refused", 1),
        ("postmark", (422, {"ErrorCode": 412, "Message": "Account pending"}, {}), "not_allowed", 0),
        ("mailjet", (200, {"Messages": [{"Status": "error"}]}, {}), "error", 1),
        ("amazon_ses", (200, {"MessageId": "1"}, {}), "", 1),
        (
            "amazon_ses",
            (429, {"message": "Maximum sending rate exceeded"}, SES_THROTTLE),
            "channel_busy",
            1,
        ),
        (
            "amazon_ses",
            (429, {"message": "Daily message quota exceeded"}, SES_THROTTLE),
            "quota",
            0,
        ),
    ],
)
def test_whose_fault_an_answer_is(api, kind, reply, fault, attempts):
    channel_of(api, kind)
    api.reply = reply
    attempt = first_attempt()
    assert (attempt.fault, attempt.mail.attempts, len(api.got)) == (fault, attempts, 1)
    assert KEY not in attempt.reply


def test_a_provider_that_cannot_be_reached_costs_no_attempt(api):
    channel_of(api)
    api.server_close()
    attempt = first_attempt()
    assert (attempt.fault, attempt.mail.attempts) == ("outage", 0)


@pytest.mark.parametrize(
    "mistake", [{"api_key": f"{KEY}\u200b"}, {"api_url": "no-scheme"}, {"timeout": "soon"}]
)
def test_a_mistake_in_the_options_costs_no_mail(api, mistake):
    make_channel(kind="resend", secrets={"api_key": KEY, "api_url": api.url} | mistake)
    mail = first_attempt().mail
    assert (mail.status, mail.attempts) == ("pending", 0)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after(api, as_date):
    channel, then = channel_of(api), clock.seconds() + 7200
    api.reply = (429, {}, {"Retry-After": formatdate(then, usegmt=True) if as_date else "7200"})
    assert first_attempt().mail.next_attempt_at.timestamp() == pytest.approx(then, abs=100)
    assert Pace.objects.get(pk=channel.pace_key).held_until == pytest.approx(then, abs=100)
