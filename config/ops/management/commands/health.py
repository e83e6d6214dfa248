from typing import Any

from django.core.management.base import BaseCommand

from config.ops.supervision.pid_files import trouble_by_role
from core.errors import UserError


class Command(BaseCommand):
    help = "Fail unless `serve` runs here and each of its roles is at work."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not (roles := trouble_by_role()):
            raise UserError("No `serve` is running on this host and DATA_DIR.")
        for role, trouble in roles.items():
            self.stdout.write(f"{role}: {trouble or 'ok'}")
        if ailing := [role for role, trouble in roles.items() if trouble]:
            raise UserError(f"Not at work: {', '.join(ailing)}.")
