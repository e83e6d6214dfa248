from typing import Any

from django.core.management.base import BaseCommand

from config.ops.postgres import private_cluster
from config.ops.server import stop_server


class Command(BaseCommand):
    help = "Stop the server and the private PostgreSQL cluster of this DATA_DIR."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        cluster = private_cluster()
        stopped = [stop_server(), bool(cluster and cluster.stop())]
        self.stdout.write("Stopped." if any(stopped) else "Nothing was running.")
