import re

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import get_script_prefix, set_script_prefix

from core.csp import Handler
from tenants.accounts.models import User
from tenants.models import SLUG_PATTERN
from tenants.permissions import resolve_access
from tenants.scope import scope

CONSOLE_PATH = re.compile(rf"/t/(?P<slug>{SLUG_PATTERN})(?P<rest>/.*)?", re.DOTALL)


def enter_tenant(get_response: Handler) -> Handler:
    """Serve `/t/TENANT/…` from the console's URLs, inside that tenant's scope.

    The tenant becomes the script prefix, so every `reverse()` stays in the same tenant.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        match = CONSOLE_PATH.fullmatch(request.path_info)
        if match is None:
            return get_response(request)
        if not isinstance(request.user, User):
            return redirect_to_login(request.get_full_path())
        access = resolve_access(request.user, match["slug"])
        if access is None:
            raise Http404

        request.access = access  # type: ignore[attr-defined]
        request.urlconf = settings.CONSOLE_URLCONF
        request.path_info = match["rest"] or "/"
        outer_prefix = get_script_prefix()
        set_script_prefix(f"{outer_prefix}t/{match['slug']}/")
        try:
            with scope(access.organisation):
                return get_response(request)  # templates are rendered in here too
        finally:
            set_script_prefix(outer_prefix)

    return middleware
