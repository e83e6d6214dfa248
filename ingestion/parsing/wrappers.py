"""Finds the target inside a gateway's link by string work alone. No link is ever fetched."""

import base64
import re
import string
from collections.abc import Callable
from urllib.parse import unquote

from ada_url import URL

from core.domains import registrable_domain

MOST_LAYERS = 5
SAFE_LINKS = (
    ".safelinks.protection.outlook.com",
    ".safelinks.protection.office365.us",
    ".safelinks.protection.partner.outlook.cn",
)
PROOFPOINT = ("urldefense.com", "urldefense.us", "urldefense.proofpoint.com")
# Shorteners, click trackers and gateways that keep the target on their own servers.
OPAQUE_DOMAINS = frozenset(
    """
    aka.ms awstrack.me bit.ly buff.ly clck.ru createsend1.com cutt.ly exct.net goo.gl
    hubspotlinks.com is.gd list-manage.com lnkd.in mailchi.mp mandrillapp.com mimecast.com
    mimecastprotect.com mjt.lu ow.ly rb.gy rebrand.ly rs6.net sendgrid.net shorturl.at t.co t.ly
    tiny.cc tinyurl.com vk.cc
    """.split()  # noqa: SIM905
)

_GOOGLE = re.compile(r"(?:www\.)?google\.(?:com|(?:com?\.)?[a-z]{2})")
_V3 = re.compile(r"[^/]+//[^/]+/v3/__(.+?)__;([\w-]*)=*!", re.DOTALL)
_V3_MARK = re.compile(rb"\*\*[\w-]|\*")
_RUN_SYMBOLS = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_").encode()


def unwrap(url: URL) -> tuple[URL, str | None]:
    """The innermost target that can be decoded, and the name of the outermost wrapper."""
    outermost = None
    for _ in range(MOST_LAYERS):
        name, decoder = _wrapper_of(url)
        try:
            if decoder is None or not (target := URL(decoder(url))).hostname:
                break
        except ValueError:
            break
        url, outermost = target, outermost or name
    return url, outermost


def is_opaque(url: URL) -> bool:
    """Whether the real target stays hidden behind this link."""
    domain = registrable_domain(url.hostname.rstrip("."))
    return domain in OPAQUE_DOMAINS or _wrapper_of(url)[0] is not None


def _wrapper_of(url: URL) -> tuple[str | None, Callable[[URL], str] | None]:
    host = url.hostname.rstrip(".")
    if host.endswith(SAFE_LINKS):
        return "safelinks", _safe_links
    if host in PROOFPOINT:
        return "proofpoint", _proofpoint
    if _GOOGLE.fullmatch(host) and (url.pathname == "/url" or url.pathname.startswith("/amp/")):
        return "google", _google
    return None, None


def _parameter(url: URL, *names: str) -> str:
    """Still percent-encoded."""
    for pair in url.search[1:].split("&"):
        name, _, value = pair.partition("=")
        if name in names and value:
            return value
    raise ValueError("The wrapper has no target.")


def _safe_links(url: URL) -> str:
    return unquote(_parameter(url, "url"))


def _google(url: URL) -> str:
    if url.pathname.startswith("/amp/s/"):
        return f"https://{url.pathname.removeprefix('/amp/s/')}{url.search}"
    if url.pathname.startswith("/amp/"):
        return f"http://{url.pathname.removeprefix('/amp/')}{url.search}"
    return unquote(_parameter(url, "q", "url"))


def _proofpoint(url: URL) -> str:
    if url.pathname.startswith("/v1/"):
        return unquote(_parameter(url, "u"))
    if url.pathname.startswith("/v2/"):
        return unquote(_parameter(url, "u").replace("-", "%").replace("_", "/"))
    if not (found := _V3.match(url.href)):
        raise ValueError("Not a version that we know.")
    removed = bytearray(base64.urlsafe_b64decode(found[2] + "=="))

    def restore(mark: re.Match[bytes]) -> bytes:
        # Lengths count bytes of UTF-8, not characters.
        length = 1 if mark[0] == b"*" else _RUN_SYMBOLS.index(mark[0][-1]) + 2
        if length > len(removed):
            raise ValueError("The link was cut short.")
        restored, removed[:length] = bytes(removed[:length]), b""
        return restored

    return _V3_MARK.sub(restore, found[1].encode()).decode()
