from django.contrib.auth import login
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from core.locks import lock_until_commit
from tenants.accounts.first_operator import is_valid
from tenants.accounts.forms import NewUserForm
from tenants.audit.trail import audit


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
