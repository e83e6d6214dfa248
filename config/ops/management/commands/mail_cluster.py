from typing import Any

from django.db import connections

from config.ops.logs.tasks import log_tasks
from core.clusters import watch_clusters
from core.commands import DatabaseCommand
from core.peers import join_peers
from mailqueue import environment
from mailqueue.tasks import MailCluster, keep_tasks_waiting


class Command(DatabaseCommand):
    help = "Run the django-q2 cluster that sends mail, until stopped. `serve` starts one."

    def handle(self, *args: Any, **options: Any) -> None:
        join_peers(sends_mail=True)
        watch_clusters()
        log_tasks()
        environment.follow_settings()
        keep_tasks_waiting()
        connections.close_all()  # the cluster forks
        cluster = MailCluster()
        cluster.start()
        cluster.sentinel.join()
