from typing import Any

from django_q.management.commands import qcluster

from config.ops.logs.tasks import log_tasks
from core.clusters import watch_clusters


class Command(qcluster.Command):  # type: ignore[misc]
    help = "Run the django-q2 cluster that syncs, detects and notifies. `serve` starts one."

    def handle(self, *args: Any, **options: Any) -> None:
        watch_clusters()
        log_tasks()
        super().handle(*args, **options)
