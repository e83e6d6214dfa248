from typing import Any

from django.contrib.auth import login
from django.contrib.auth.views import PasswordResetConfirmView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from core.client_ip import client_network
from core.locks import lock_until_commit
from mailqueue import clock
from tenants.accounts.first_operator import is_valid
from tenants.accounts.forms import NewUserForm, ResetForm
from tenants.accounts.password_reset import request_reset
from tenants.audit.trail import audit
from tenants.letters import TurnedAway
from tenants.signup.waiting import Ticket


@transaction.atomic
def first_operator(request: HttpRequest, token: str) -> HttpResponse:
    lock_until_commit("first operator")
    if not is_valid(token):
        return render(request, "tenants/spent_link.html", status=404)
    form = NewUserForm(request.POST or None)
    if form.is_valid():
        form.instance.is_superuser = True
        login(request, form.save())
        audit("operator.created", request=request, target=form.instance.email)
        return redirect("admin:index")
    context = {"title": "Make the first operator", "form": form, "submit": "Create account"}
    return render(request, "tenants/account_form.html", context)


@never_cache
def password_reset(request: HttpRequest) -> HttpResponse:
    """The answer is the same whether or not the address has an account."""
    form = ResetForm(request.POST if request.method == "POST" else None)
    context = {"title": "Reset your password", "form": form, "submit": "Send me a link"}
    if not form.is_valid():
        return render(request, "tenants/account_form.html", context)
    ticket = Ticket(form.cleaned_data["email"], clock.now())
    try:
        request_reset(ticket.email, client_network(request))
    except TurnedAway as refusal:
        form.add_error(None, str(refusal))
        return refusal.answer(render(request, "tenants/account_form.html", context))
    context = {"title": "Check your inbox", "email": ticket.email, "wait": ticket.describe()}
    return render(request, "tenants/reset_asked.html", context)


class NewPassword(PasswordResetConfirmView):
    template_name = "tenants/account_form.html"
    title = "Choose a new password"
    extra_context = {"submit": "Save and log in"}
    post_reset_login = True
    success_url = "/admin/"

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        audit("password.reset", request=self.request, target=form.user.email)
        return response

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        if not self.validlink:
            return render(self.request, "tenants/spent_link.html", status=404)
        return super().render_to_response(context, **options)
