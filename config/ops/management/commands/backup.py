from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.template.defaultfilters import filesizeformat

from config.ops.backups.making import back_up
from config.ops.backups.manifest import EVENTS, SECRETS
from core.commands import failures_explained
from core.errors import UserError


class Command(BaseCommand):
    help = "Back up PostgreSQL and the event files, while Mailward runs."
    requires_system_checks = ()  # a mistaken mail setting must not cost a night's backup

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "folder", type=Path, metavar="DIR", help="a new folder, or the last backup's"
        )
        parser.add_argument(
            "--no-secrets", action="store_true", help="leave out the generated keys"
        )

    def handle(self, *args: Any, folder: Path, no_secrets: bool, **options: Any) -> None:
        with failures_explained("The backup failed"):
            manifest, copied = back_up(folder.expanduser(), with_secrets=not no_secrets)
        size = filesizeformat(sum(part.size for part in manifest.parts.values()))
        self.stdout.write(
            f"Backed up the state of {manifest.made_at} in {folder}: {size}. "
            f"Event files: {len(manifest.under(EVENTS)):,}, of which {copied:,} are new."
        )
        if f"{SECRETS}encryption_keys" in manifest.parts:
            self.stdout.write("It holds the encryption keys, so guard it as you do the server.")
        else:
            self.stdout.write("It cannot be restored without your ENCRYPTION_KEYS. Keep them safe.")
        if manifest.left_out:
            names = "\n".join(manifest.left_out)
            raise UserError(
                f"These event files are damaged, and were left out. Run `mailward verify`.\n{names}"
            )
