import os
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import CheckMessage, Error


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    problems: list[CheckMessage] = []
    site = urlsplit(settings.SITE_URL)
    if site.scheme not in ("http", "https") or not site.hostname or site.path:
        problems.append(
            Error(
                f"SITE_URL is {settings.SITE_URL!r}, which is not the address of a site.",
                hint="Give a scheme and a host, and no path: https://mailward.example.com",
                id="mailward.E001",
            )
        )
    if "://" in os.environ.get("EVENT_STORE", ""):
        problems.append(
            Error("EVENT_STORE is a URL.", hint="Give a local folder.", id="mailward.E002")
        )
    if "postgresql" not in str(settings.DATABASES["default"].get("ENGINE")):
        problems.append(
            Error(
                "DATABASE_URL does not name a PostgreSQL database.",
                hint="Use postgres://…, or unset it to get a private cluster.",
                id="mailward.E003",
            )
        )
    return problems
