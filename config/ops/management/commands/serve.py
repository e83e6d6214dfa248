from importlib.metadata import version
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from config.ops import server
from tenants.accounts.first_operator import setup_path


class Command(BaseCommand):
    help = "Check, migrate, then run the console and its workers until stopped."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--bind", default=server.DEFAULT_BIND, metavar="HOST:PORT")

    def handle(self, *args: Any, bind: str, **options: Any) -> None:
        self.stdout.write(f"Mailward {version('mailward')}")
        with server.only_server(), server.listen(bind) as listener, server.database():
            server.run(listener, on_ready=lambda: self.announce(server.site_url(listener)))

    def announce(self, site_url: str) -> None:
        self.stdout.write(f"Serving {site_url}/admin/ (Ctrl-C stops it)")
        if path := setup_path():
            self.stdout.write(f"Make the first operator with this one-time link: {site_url}{path}")
        self.stdout.flush()
