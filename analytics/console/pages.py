"""What the pages over events have in common."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from analytics.query.slots import QueryError
from core.sites import View, console_site

BuildContext = Callable[..., dict[str, Any] | HttpResponseBase]

DIRECTIONS = {
    "inbound": "Inbound",
    "outbound": "Outbound",
    "internal": "Internal",
    "unknown": "Unverified",
}


def console_page(template: str, title: str) -> Callable[[BuildContext], View]:
    """Turns a function that returns a context into a view that survives a query's deadline."""

    def decorate(build_context: BuildContext) -> View:
        @wraps(build_context)
        def view(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            context = console_site.each_context(request) | {"title": title}
            try:
                built = build_context(request, **arguments)
            except QueryError as error:
                context["problem"] = str(error)
                return render(request, "analytics/query_stopped.html", context, status=503)
            if isinstance(built, HttpResponseBase):
                return built
            return render(request, template, context | built)

        return view

    return decorate


def search_url(**filters: object) -> str:
    given = {name: value for name, value in filters.items() if value}
    return reverse("admin:search") + (f"?{urlencode(given)}" if given else "")
