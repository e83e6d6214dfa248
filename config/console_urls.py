"""One tenant's console. `tenants.middleware` has taken `/t/TENANT` off the path."""

from django.urls import path
from django.views.generic import RedirectView

from analytics.alerts.admin import AlertAdmin
from analytics.alerts.models import Alert
from analytics.console.message import message
from analytics.console.overview import overview
from analytics.console.search import search
from core.sites import console_site
from ingestion.connections.admin import ConnectionAdmin
from ingestion.connections.models import Connection
from ingestion.people.admin import PersonAdmin
from ingestion.people.models import Person
from ingestion.sync.admin import JobAdmin
from ingestion.sync.models import Job
from tenants.admin import DomainAdmin, InvitationAdmin, MembershipAdmin
from tenants.audit.admin import AuditAdmin
from tenants.audit.models import AuditEvent
from tenants.models import Domain, Invitation, Membership

console_site.set_home(overview, label="Overview", icon="grid")
console_site.add_model(Alert, AlertAdmin, "Investigate", icon="alert")
console_site.add_page("mail/", search, "Investigate", label="Search mail", icon="search")
console_site.add_page("mail/<slug:email_id>/", message)
console_site.add_model(Person, PersonAdmin, "Organisation", icon="people")
console_site.add_model(Domain, DomainAdmin, "Organisation", icon="globe")
console_site.add_model(Connection, ConnectionAdmin, "Organisation", icon="link")
console_site.add_model(Job, JobAdmin, "Organisation", icon="inbox")
console_site.add_model(Membership, MembershipAdmin, "Access", icon="key")
console_site.add_model(Invitation, InvitationAdmin, "Access", icon="mail")
console_site.add_model(AuditEvent, AuditAdmin, "Access", icon="list")

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", console_site.urls),
]
