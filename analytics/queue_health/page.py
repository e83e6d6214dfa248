from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from analytics.queue_health.traffic import PERIODS, traffic
from core.sites import main_site
from mailqueue import controls
from mailqueue.models import Mail, Stream
from mailqueue.status import queue_status
from tenants.audit.trail import audit
from tenants.signup.models import current_policy


def queue_health(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        _act(request)
        return redirect(request.get_full_path())
    period = request.GET.get("period", "")
    period = period if period in PERIODS else "1h"
    status, streams = queue_status(), Stream.objects.in_bulk()
    context = main_site.each_context(request) | {
        "title": "Queue health",
        "status": status,
        "streams": [(streams[each.name], each) for each in status.streams],
        "transactional": status.streams[0],
        "policy": current_policy(),
        "period": period,
        "periods": PERIODS,
        "chart": traffic(PERIODS[period]),
    }
    return render(request, "analytics/queue/health.html", context)


def _act(request: HttpRequest) -> None:
    if stream := Stream.objects.filter(pk=request.POST.get("pause")).first():
        controls.pause(stream)
        audit("mail.paused", request=request, target=stream.pace_key)
        messages.success(request, f"{stream} is paused. It stays in the queue.")
    elif key := request.POST.get("resume"):
        controls.resume(key)
        audit("mail.resumed", request=request, target=key)
        messages.success(request, "Resumed.")
    elif "retry" in request.POST:
        count = controls.retry(Mail.objects.filter(status=Mail.Status.PENDING))
        audit("mail.retried", request=request, count=count)
        messages.success(request, f"Mails that are due now: {count:,}.")
