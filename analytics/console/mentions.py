"""Where mail and activity can name an indicator, as SQL conditions over `values_of` it."""

import re

from analytics.console.indicators import LINK_CHARACTERS, Indicator, Kind, as_link
from core.domains import registrable_domain

ROLES = {
    "from": "From it",
    "to": "To it",
    "reply_to": "In Reply-To",
    "link": "Linking to it",
    "attachment": "Carrying it",
}

REPLY_HOSTS = "[split_part(a, '@', -1) FOR a IN reply_to]"
LINK_HOSTS = "[link.host FOR link IN links]"
ACTIVITY_ADDRESSES = "list_concat([actor, target], target_addresses)"
ACTIVITY_HOSTS = f"[split_part(a, '@', -1) FOR a IN {ACTIVITY_ADDRESSES} IF contains(a, '@')]"
# A link counts whatever its scheme, and also without the query, which often names the recipient.
_BARE = f"regexp_replace(left(link.url, {LINK_CHARACTERS}), '^[a-z]+://', '')"
BARE_LINKS = f"flatten([[{_BARE}, regexp_extract({_BARE}, '^[^?#]*')] FOR link IN links])"


def without_scheme(url: str) -> str:
    return re.sub(r"\A[a-z]+://", "", url)


def is_under(host: str, domain: str) -> str:
    return f"({host} = {domain} OR ends_with({host}, '.' || {domain}))"


def any_under(hosts: str, domain: str = "$about") -> str:
    return f"len([host FOR host IN {hosts} IF {is_under('host', domain)}]) > 0"


def link_domain(indicator: Indicator) -> str | None:
    """How the flat list `link_domains` would name it."""
    if indicator.kind is Kind.LINK:
        link = as_link(indicator.value) if "://" in indicator.value else None
        return link["domain"] if link else None
    if indicator.kind is Kind.IP:
        return f"[{indicator.value}]" if ":" in indicator.value else indicator.value
    return registrable_domain(indicator.value)


def values_of(indicator: Indicator) -> dict[str, str | None]:
    value = without_scheme(indicator.value) if indicator.kind is Kind.LINK else indicator.value
    return {"about": value, "about_domain": link_domain(indicator)}


def roles_in_mail(indicator: Indicator) -> dict[str, str]:
    is_linked = "$about_domain IN link_domains"
    match indicator.kind:
        case Kind.ADDRESS:
            return {
                "from": "from_address = $about",
                "to": "$about IN recipient_addresses",
                "reply_to": "$about IN reply_to",
            }
        case Kind.DOMAIN:
            is_subdomain = link_domain(indicator) != indicator.value
            return {
                "from": is_under("from_domain", "$about"),
                "to": any_under("recipient_domains"),
                "reply_to": any_under(REPLY_HOSTS),
                "link": any_under(LINK_HOSTS if is_subdomain else "link_domains"),
            }
        case Kind.LINK:
            quick = is_linked if link_domain(indicator) else "true"
            return {"link": f"{quick} AND $about IN {BARE_LINKS}"}
        case Kind.FILE:
            return {"attachment": "$about IN [file.sha256 FOR file IN attachments]"}
        case Kind.IP:
            return {"from": "client_ip = $about", "link": is_linked}


def in_mail(indicator: Indicator) -> str:
    return " OR ".join(f"({sql})" for sql in roles_in_mail(indicator).values())


def in_activity(indicator: Indicator) -> str:
    return {
        Kind.ADDRESS: "actor = $about OR target = $about OR $about IN target_addresses",
        Kind.DOMAIN: any_under(ACTIVITY_HOSTS),
        Kind.IP: "ip = $about",
    }.get(indicator.kind, "false")
