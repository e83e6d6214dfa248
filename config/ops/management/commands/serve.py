from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from config.ops import server
from config.ops.supervision.pid_files import ROLES, only_server
from tenants.accounts.first_operator import setup_path


class Command(BaseCommand):
    help = "Check, migrate, then run the console and its workers until stopped."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--bind", default=server.DEFAULT_BIND, metavar="HOST:PORT")
        parser.add_argument(
            "--only", action="append", choices=ROLES, help="run this role; may be repeated"
        )

    def handle(self, *args: Any, bind: str, only: list[str] | None, **options: Any) -> None:
        roles = [role for role in ROLES if role in (only or ROLES)]
        self.stdout.write(f"Mailward {version('mailward')}")
        with (
            only_server(roles),
            server.listen(bind) if "web" in roles else nullcontext() as listener,
            server.database(),
        ):
            server.run(listener, lambda: self.announce(server.site_url(listener), roles), roles)

    def announce(self, site_url: str, roles: list[str]) -> None:
        if "web" not in roles:
            self.stdout.write(f"Serving {' and '.join(roles)} (Ctrl-C stops it)")
        else:
            self.stdout.write(f"Serving {site_url}/admin/ (Ctrl-C stops it)")
            if path := setup_path():
                self.stdout.write(
                    f"Make the first operator with this one-time link: {site_url}{path}"
                )
        self.stdout.flush()
