from typing import Any

from django.db import connections
from django_q.management.commands import qcluster

from core.commands import DatabaseCommand
from core.peers import join_peers


class Command(DatabaseCommand, qcluster.Command):  # type: ignore[misc]
    """django-q2's own would start with any keys, and then discard every task that it took."""

    help = "Run the django-q2 cluster that syncs and detects, until stopped. `serve` starts one."

    def handle(self, *args: Any, **options: Any) -> None:
        join_peers()
        connections.close_all()  # the cluster forks
        super().handle(*args, **options)
