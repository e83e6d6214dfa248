"""One tenant's console. `tenants.middleware` has taken `/t/TENANT` off the path."""

from django.urls import path
from django.views.generic import RedirectView

from analytics.alerts.admin import AlertAdmin
from analytics.alerts.api.admin import TokenAdmin
from analytics.alerts.api.models import Token
from analytics.alerts.cases.admin import CaseAdmin
from analytics.alerts.cases.models import Case
from analytics.alerts.cases.originals import original
from analytics.alerts.models import Alert
from analytics.alerts.notify.admin import WebhookAdmin
from analytics.alerts.notify.models import Webhook
from analytics.alerts.notify.pages import notifications
from analytics.alerts.uploads import upload
from analytics.console.activity import activity
from analytics.console.anomalies import anomalies
from analytics.console.message import message
from analytics.console.overview import overview
from analytics.console.patterns import patterns
from analytics.console.person import person
from analytics.console.profile import profile
from analytics.console.search import search
from analytics.console.similar import similar
from analytics.console.sweep import sweep
from analytics.detection.models import AllowEntry, ApprovedAccount, CustomRule, Simulation
from analytics.exports.auditor.page import auditor_report
from analytics.exports.pages import export_activity, export_mail, exports
from analytics.indicators.admin import IndicatorListAdmin
from analytics.indicators.models import IndicatorList
from analytics.query.page import sql_console
from analytics.searches.admin import SavedSearchAdmin
from analytics.searches.models import SavedSearch
from analytics.tuning.admin import (
    AllowEntryAdmin,
    ApprovedAccountAdmin,
    CustomRuleAdmin,
    DomainAdmin,
    SimulationAdmin,
)
from analytics.tuning.pages import backtest, rule, rules
from analytics.tuning.people_admin import AskingPersonAdmin
from config.ops.retention.masking_page import has_mail_to_mask, masking
from config.ops.retention.pages import erasure, holds, retention
from core.sites import console_site
from ingestion.connections.admin import ConnectionAdmin
from ingestion.connections.models import Connection
from ingestion.people.models import Person
from ingestion.sync.admin import JobAdmin
from ingestion.sync.models import Job
from ingestion.uploads.admin import UploadAdmin, upload_mail, upload_people
from ingestion.uploads.models import Upload
from tenants.admin import InvitationAdmin, MembershipAdmin
from tenants.approval_page import approval, may_ask
from tenants.audit.admin import AuditAdmin
from tenants.audit.models import AuditEvent
from tenants.models import Domain, Invitation, Membership
from tenants.settings_page import may_manage, organisation_settings

console_site.folded_sections = {"Tune", "Organisation", "Notify", "Access", "Privacy"}
console_site.set_home(overview, label="Overview", icon="grid")
console_site.add_page("approval/", approval, label="Approval", icon="check", shown_if=may_ask)
console_site.add_model(Alert, AlertAdmin, "Investigate", icon="alert")
console_site.add_page("alerts/alert/upload/", upload)
console_site.add_model(Case, CaseAdmin, "Investigate", icon="folder")
console_site.add_page("patterns/", patterns, "Investigate", label="Fraud patterns", icon="bars")
console_site.add_page("patterns/<slug:family>/", patterns, name="family")
console_site.add_page("anomalies/", anomalies, "Investigate", label="Anomalies", icon="pulse")
console_site.add_page("mail/", search, "Search", label="Search mail", icon="search")
console_site.add_page("mail/<slug:email_id>/", message)
console_site.add_page("mail/<slug:email_id>/similar/", similar)
console_site.add_page("mail/<slug:email_id>/original/", original)
console_site.add_page("activity/", activity, "Search", label="Search activity", icon="clock")
console_site.add_page("sweep/", sweep, "Search", label="Sweep indicators", icon="target")
console_site.add_model(SavedSearch, SavedSearchAdmin, "Search", icon="bookmark")
console_site.add_page("profile/", profile)
console_site.add_page("person/", person)
console_site.add_page("sql/", sql_console, "Search", label="SQL console", icon="terminal")
console_site.add_page("exports/", exports, "Search", label="Exports", icon="download")
console_site.add_page("exports/mail/", export_mail)
console_site.add_page("exports/activity/", export_activity)
console_site.add_page("exports/report/", auditor_report)
console_site.add_page("rules/", rules, "Tune", label="Rules", icon="sliders")
console_site.add_page("rules/<slug:rule_name>/", rule)
console_site.add_page("rules/backtests/<int:backtest_id>/", backtest)
console_site.add_model(CustomRule, CustomRuleAdmin, "Tune", icon="code")
console_site.add_model(IndicatorList, IndicatorListAdmin, "Tune", icon="target")
console_site.add_model(AllowEntry, AllowEntryAdmin, "Tune", icon="check")
console_site.add_model(ApprovedAccount, ApprovedAccountAdmin, "Tune", icon="building")
console_site.add_model(Simulation, SimulationAdmin, "Tune", icon="ban")
console_site.add_model(Person, AskingPersonAdmin, "Organisation", icon="people")
console_site.add_model(Domain, DomainAdmin, "Organisation", icon="globe")
console_site.add_model(Connection, ConnectionAdmin, "Organisation", icon="link")
console_site.add_model(Job, JobAdmin, "Organisation", icon="inbox")
console_site.add_model(Upload, UploadAdmin, "Organisation", icon="upload")
console_site.add_page("uploads/upload/mail/", upload_mail)
console_site.add_page("uploads/upload/people/", upload_people)
console_site.add_page("notifications/", notifications, "Notify", label="Notifications", icon="bell")
console_site.add_model(Webhook, WebhookAdmin, "Notify", icon="streams")
console_site.add_model(Token, TokenAdmin, "Notify", icon="code")
console_site.add_model(Membership, MembershipAdmin, "Access", icon="key")
console_site.add_model(Invitation, InvitationAdmin, "Access", icon="mail")
console_site.add_model(AuditEvent, AuditAdmin, "Access", icon="list")
console_site.add_page(
    "settings/",
    organisation_settings,
    "Access",
    label="Settings",
    icon="sliders",
    shown_if=may_manage,
)
for page, label, icon in (
    (retention, "Retention", "clock"),
    (holds, "Legal holds", "shield"),
    (erasure, "Erasure", "ban"),
):
    route = f"{page.__name__}/"
    console_site.add_page(route, page, "Privacy", label=label, icon=icon, shown_if=may_manage)
console_site.add_page(
    "masking/", masking, "Privacy", label="Mask older mail", icon="key", shown_if=has_mail_to_mask
)

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", console_site.urls),
]
