"""A provider's API, through django-anymail."""

import email
import email.policy
import pkgutil
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage as ParsedMessage
from email.mime.base import MIMEBase
from email.utils import parsedate_to_datetime
from typing import Any

import anymail.backends
import requests
from anymail import exceptions
from anymail.message import AnymailMessage
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string
from urllib3.exceptions import MaxRetryError

from mailqueue import clock
from mailqueue.reputation.reports.findings import ID_HEADER
from mailqueue.reputation.webhooks import SIGNING_OPTIONS
from mailqueue.sending.faults import DeliveryFailed, Fault
from mailqueue.sending.phrases import QUOTA
from mailqueue.sending.transport import Envelope

NOT_PROVIDERS = {"base", "base_requests", "console", "test", "sendinblue"}
PROVIDERS = {
    name: name.replace("_", " ").title().replace("Ses", "SES")
    for _, name, _ in pkgutil.iter_modules(anymail.backends.__path__)
    if name not in NOT_PROVIDERS
}
WITHOUT_METADATA = {"mailersend", "postal"}
SET_BY_PROVIDER = re.compile(r"(?i)from|to|cc|reply-to|subject|date|mime-version|content-.*")
ACCOUNT_TROUBLE = re.compile(
    r"(?i)account|api.?key|token|sender signature|not verified|not confirmed|credit|suspended"
)
BAD_SENDER = re.compile(r"(?i)invalid \W{0,2}from\b|\bfrom\W{1,3}(?:field|parameter|address)")
LONGEST_RETRY_AFTER = 24 * 3600


def make_backend(provider: str, options: dict[str, Any]) -> Any:
    """Raises ImproperlyConfigured if an option or a package is missing."""
    if (for_webhook := SIGNING_OPTIONS.get(provider)) != "api_key":
        options = {name: value for name, value in options.items() if name != for_webhook}
    if provider == "amazon_ses":
        # Retries are the queue's, so that each one takes a slot.
        config = {"retries": {"total_max_attempts": 1}, "read_timeout": settings.EMAIL_TIMEOUT}
        client = {"config": config} | options.get("client_params", {})
        options = options | {"client_params": client}
    else:
        options = {"timeout": settings.EMAIL_TIMEOUT} | options
    return import_string(f"anymail.backends.{provider}.EmailBackend")(alias=provider, **options)


class ApiTransport:
    def __init__(self, provider: str, options: dict[str, Any]) -> None:
        self.provider = provider
        self.options = options
        self.secrets = list(_secret_values(options))
        self.backend: Any = None
        self.is_open = False

    def open(self) -> None:
        try:
            self.backend = make_backend(self.provider, self.options)
            self.backend.open()
        except (ImproperlyConfigured, ImportError, ValueError) as error:
            raise DeliveryFailed(Fault.LOGIN, str(error)) from None
        self.is_open = True

    def send(self, envelope: Envelope) -> str:
        message = _as_anymail(envelope)
        if self.provider not in WITHOUT_METADATA and ID_HEADER in message.extra_headers:
            # Most providers' events quote it, and none of the mail's headers.
            message.metadata = {"mailward_id": message.extra_headers[ID_HEADER]}
        try:
            try:
                self.backend.send_messages([message])
            except exceptions.AnymailUnsupportedFeature:
                del message.extra_headers["Message-ID"]  # some providers allow only their own
                self.backend.send_messages([message])
        except exceptions.AnymailRecipientsRefused as error:
            raise DeliveryFailed(Fault.REFUSED, str(error)) from None
        except exceptions.AnymailAPIError as error:
            raise _classify(error, envelope.has_own_sender) from None
        except exceptions.AnymailError as error:
            raise DeliveryFailed(Fault.REFUSED, str(error)) from None
        except ValueError as error:  # no request can be made from the channel's options
            raise DeliveryFailed(Fault.NOT_ALLOWED, f"Check its options: {error}") from None
        # A status of "failed" raises nothing.
        status = message.anymail_status
        if "failed" in (status.status or ()):
            raise DeliveryFailed(Fault.ERROR, f"{PROVIDERS[self.provider]} says that it failed.")
        return f"Accepted as {status.message_id}"

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(OSError):
                self.backend.close()


def _classify(error: Any, own_sender: bool) -> DeliveryFailed:
    reason, cause = str(error), error.__cause__
    if isinstance(error.response, dict):  # Amazon SES, through boto3
        metadata = error.response.get("ResponseMetadata", {})
        status, headers = metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    elif error.response is not None:  # an error's response is falsy
        status, headers = error.response.status_code, error.response.headers
    else:
        return DeliveryFailed(Fault.OUTAGE if _never_left(cause) else Fault.UNSURE, reason)

    words = re.sub(r"\S+@\S+", "", reason)  # an address may hold any of them
    if status < 300:
        fault = Fault.UNSURE
    elif status == 402 or QUOTA.search(words):
        fault = Fault.QUOTA
    elif status == 429 or "throttl" in words.lower():
        fault = Fault.CHANNEL_BUSY
    elif status >= 500 or status == 408:
        fault = Fault.OUTAGE
    elif status == 401:
        fault = Fault.LOGIN
    elif BAD_SENDER.search(words):
        fault = Fault.REFUSED if own_sender else Fault.NOT_ALLOWED
    elif status in (403, 404, 405) or ACCOUNT_TROUBLE.search(words):
        fault = Fault.NOT_ALLOWED
    else:
        fault = Fault.REFUSED
    wait = _seconds(headers.get("retry-after", ""))
    return DeliveryFailed(fault, reason, retry_after=wait, is_about_rate=True)


def _never_left(error: Any) -> bool:
    if isinstance(error, ValueError):  # a bad URL or header
        return True
    if isinstance(error, requests.RequestException):
        return any(isinstance(each, MaxRetryError) for each in error.args)
    return not type(error).__name__.startswith(("ReadTimeout", "ConnectionClosed"))


def _seconds(retry_after: str) -> float:
    try:
        wait = float(retry_after)
    except ValueError:
        try:
            wait = parsedate_to_datetime(retry_after).timestamp() - clock.seconds()
        except ValueError:
            return 0
    return min(wait, LONGEST_RETRY_AFTER) if wait > 0 else 0


def _as_anymail(envelope: Envelope) -> Any:
    """An API has no envelope, so each copy is addressed to its own recipient alone."""
    parsed = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert isinstance(parsed, ParsedMessage)
    text, html = parsed.get_body(("plain",)), parsed.get_body(("html",))
    message = AnymailMessage(
        subject=str(parsed["Subject"] or ""),
        body=text.get_content() if text else "",
        from_email=str(parsed["From"]),
        to=[envelope.recipient],
        reply_to=[str(each) for each in getattr(parsed["Reply-To"], "addresses", ())],
        headers={k: str(v) for k, v in parsed.items() if not SET_BY_PROVIDER.fullmatch(k)},
    )
    if html:
        message.attach_alternative(html.get_content(), "text/html")
    for part in _leaves(parsed):
        if part is not text and part is not html:
            message.attach(_as_attachment(part))
    return message


def _leaves(part: Any) -> Iterator[Any]:
    if part.get_content_maintype() == "multipart":
        for child in part.iter_parts():
            yield from _leaves(child)
    else:
        yield part


def _as_attachment(part: Any) -> MIMEBase:
    attachment = MIMEBase(part.get_content_maintype(), part.get_content_subtype())
    del attachment["Content-Type"], attachment["MIME-Version"]
    for name, value in part.raw_items():
        attachment[name] = value
    attachment.set_payload(part.get_payload())
    return attachment


def _secret_values(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _secret_values(value)
        elif re.search("key|token|secret|password", name):
            yield str(value)
