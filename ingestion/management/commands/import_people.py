from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ingestion.keeping.screening import admit_people
from ingestion.people.directory import save_people
from ingestion.people.directory_csv import read_directory
from ingestion.sync.signals import import_finished
from tenants.audit.trail import audit
from tenants.commands import TenantCommand


class Command(TenantCommand):
    help = "Add or update people from a CSV with email, name, department, title and vip."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        parser.add_argument("--encoding", help="such as cp1250, if the guess is wrong")

    def handle_tenant(self, file: Path, encoding: str | None, **options: Any) -> None:
        directory = read_directory(file, encoding)
        people = admit_people(directory.people)
        added = save_people(people)
        audit("people.imported", people=len(people), added=added)
        self.stdout.write(f"People: {added:,} added, {len(people) - added:,} updated.")
        if erased := len(directory.people) - len(people):
            self.stdout.write(f"Left out, as they were erased: {erased:,}.")
        if not (encoding or directory.encoding.startswith("utf")):
            self.stdout.write(
                f"Read as {directory.encoding}. If names look wrong, give --encoding."
            )
        if lines := directory.without_address:
            listed = ", ".join(map(str, lines[:20])) + (", …" if lines[20:] else "")
            self.stdout.write(f"Skipped for having no email address: line {listed}.")
        import_finished.send(sender=self)
