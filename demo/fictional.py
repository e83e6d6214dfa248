"""Loads the fictional companies through the same import as anyone's mail."""

import tempfile
from pathlib import Path

from analytics.detection.engine import detect
from demo.company import Company, generate_mail, write_directory, write_export
from ingestion.people.directory import save_people
from ingestion.people.directory_csv import read_directory
from ingestion.sync.mail_import import import_mail
from ingestion.sync.models import Job
from tenants.models import Organisation
from tenants.organisations import add_own_domains, ensure_organisation
from tenants.scope import scope


def load_company(company: Company, days: int = 400) -> Organisation:
    organisation = ensure_organisation(company.slug, company.name)
    with scope(organisation), tempfile.TemporaryDirectory() as scratch:
        if not Job.objects.filter(state=Job.State.DONE).exists():
            add_own_domains([company.domain])
            write_directory(company, Path(scratch, "people.csv"))
            save_people(read_directory(Path(scratch, "people.csv")).people)
            # Up to the day the tenant was made, so that a second try writes the same mail.
            mail = generate_mail(company, organisation.created_at.date(), days)
            export = Path(scratch, f"{company.provider}-export")
            write_export(company, mail, export)
            import_mail([export], trust=company.provider)
        detect()
    return organisation
