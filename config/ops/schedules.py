from typing import Any

from django.apps import AppConfig
from django.apps.registry import Apps
from django_q.models import Schedule

MINUTES_BETWEEN_RUNS = {
    "analytics.detection.tasks.detect_where_due": 1,
    "analytics.alerts.notify.tasks.notify_where_due": 1,
    "ingestion.sync.tasks.sync_every_connection": 1,
    "ingestion.uploads.tasks.look_after_uploads": 1,
    "ingestion.store.tasks.tidy_every_store": 10,
    "config.ops.retention.tasks.expire_where_due": 24 * 60,
    "config.ops.retention.tasks.carry_on_removals": 1,
    "config.ops.housekeeping.tidy_mail_and_signups": 5,
}


def install_schedules(app_config: AppConfig, apps: Apps | None = None, **kwargs: Any) -> None:
    """Add the schedules that are missing, and leave an operator's edits alone."""
    if app_config.label != "django_q":
        return
    if apps is not None and "django_q" not in apps.app_configs:
        return  # `migrate APP` has not made its tables yet
    for function, minutes in MINUTES_BETWEEN_RUNS.items():
        if not Schedule.objects.filter(func=function).exists():
            Schedule.objects.create(
                name=function.rpartition(".")[2].replace("_", " ").capitalize(),
                func=function,
                schedule_type=Schedule.MINUTES,
                minutes=minutes,
            )
