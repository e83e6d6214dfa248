from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate

from ingestion.sync.signals import events_synced, import_finished, report_mailboxes_wanted


def detect_after_import(**kwargs: Any) -> None:
    from analytics.detection.engine import detect

    detect()


def detect_after_sync(**kwargs: Any) -> None:
    from analytics.detection.tasks import detect_soon

    detect_soon()


def install_encoder_after_migrating(**kwargs: Any) -> None:
    from analytics.detection.classifier.installing import install_encoder_if_missing

    install_encoder_if_missing()


def name_report_mailboxes(**kwargs: Any) -> tuple[str, ...]:
    from analytics.detection.report_mailboxes import report_mailboxes

    return report_mailboxes()


class DetectionConfig(AppConfig):
    name = "analytics.detection"

    def ready(self) -> None:
        import_finished.connect(detect_after_import)
        events_synced.connect(detect_after_sync)
        post_migrate.connect(install_encoder_after_migrating, sender=self)
        report_mailboxes_wanted.connect(name_report_mailboxes)
