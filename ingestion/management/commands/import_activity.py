import json
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from core.errors import UserError
from ingestion.sync.activity_import import import_activity
from ingestion.sync.signals import import_finished
from ingestion.sync.terminal import skipped_lines
from tenants.commands import TenantCommand

COUNTS = ("found", "stored", "duplicates", "failed")


class Command(TenantCommand):
    help = "Import sign-in and audit records from Google's or Microsoft's JSON, or Purview's CSV."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
        parser.add_argument("--json", action="store_true", help="print the counts as JSON")

    def handle_tenant(self, files: list[Path], **options: Any) -> None:
        job = import_activity(files)
        for line in skipped_lines(job):
            self.stderr.write(line, style_func=str)
        if options["json"]:
            self.stdout.write(json.dumps({name: getattr(job, name) for name in COUNTS}))
        else:
            self.stdout.write(
                f"Found {job.found:,}: stored {job.stored:,}, "
                f"already stored {job.duplicates:,}, failed {job.failed:,}."
            )
        if job.stored:
            import_finished.send(sender=self)
        if job.error:
            raise UserError(f"Nothing was imported from {job.source}. {job.error}")
        if job.failed:
            raise UserError("Some input could not be read. All that could be read is stored.")
