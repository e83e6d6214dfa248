"""Everything outside a tenant: logging in, one's organisations, and the operators' pages."""

from django.urls import path
from django.views.generic import RedirectView
from django_q import admin as queue_admin
from django_q.models import Failure, OrmQ, Schedule

from config.ops.health import healthz
from core.sites import main_site
from tenants import views as tenant_views
from tenants.accounts import views as account_views
from tenants.accounts.admin import UserAdmin
from tenants.accounts.models import User
from tenants.audit.admin import SiteAuditAdmin
from tenants.audit.models import SiteAuditEvent
from tenants.models import Organisation
from tenants.operator_admin import OrganisationAdmin

main_site.set_home(tenant_views.organisations, label="Your organisations", icon="grid")
main_site.add_model(Organisation, OrganisationAdmin, "Operator", icon="building")
main_site.add_model(User, UserAdmin, "Operator", icon="people")
main_site.add_model(SiteAuditEvent, SiteAuditAdmin, "Operator", icon="list")
main_site.add_model(Schedule, queue_admin.ScheduleAdmin, "Background work", icon="clock")
main_site.add_model(OrmQ, queue_admin.QueueAdmin, "Background work", icon="inbox")
main_site.add_model(Failure, queue_admin.FailAdmin, "Background work", icon="alert")

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("admin/", main_site.urls),
    path("healthz", healthz),
    path("invitation/<token>/", tenant_views.accept_invitation, name="invitation"),
    path("setup/<token>/", account_views.first_operator, name="first_operator"),
]
