"""Connects the fictional companies, and syncs them through the same clients as anyone's."""

import time

from analytics.detection.engine import detect
from demo.company import Company
from demo.standins.google import GoogleStandIn
from demo.standins.microsoft import MicrosoftStandIn
from demo.standins.world import User, World
from ingestion.connections.models import Connection
from ingestion.people.directory import save_people
from ingestion.sync.foreground import see_through
from ingestion.sync.sync_jobs import request_sync, start_connection
from tenants.models import Organisation
from tenants.organisations import ensure_organisation
from tenants.scope import scope

# Graph takes a request for each message, which would make a longer history slow to load.
DAYS = {"google": 240, "microsoft": 100}


def load_company(company: Company, *, with_new_mail: bool) -> Organisation:
    organisation = ensure_organisation(company.slug, company.name)
    with scope(organisation):
        connection = Connection.objects.filter(provider=company.slug).first() or _connect(company)
        if with_new_mail:
            connection.config["openings"].append(time.time())
            connection.save(update_fields=["config"])
        is_new = connection.state == Connection.State.DRAFT
        see_through(start_connection(connection) if is_new else request_sync(connection))
        detect()
    return organisation


def _connect(company: Company) -> Connection:
    world = World(company.domain)
    world.hire(User(company.staff[0].email))
    stand_in = (GoogleStandIn if company.provider == "google" else MicrosoftStandIn)(world)
    save_people(
        [
            {"email": each.email, "vip": each.vip, "finance": each.department == "Finance"}
            for each in company.staff
        ]
    )
    connection = Connection(provider=company.slug)
    connection.credentials = stand_in.credentials
    connection.config |= {
        "company": company.slug,
        "until": time.strftime("%Y-%m-%d", time.gmtime()),
        "days": DAYS[company.provider],
        "openings": [],
    }
    connection.save()
    return connection
