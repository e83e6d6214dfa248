from typing import Any

from django.apps import AppConfig

from ingestion.sync.signals import events_synced, import_finished


def detect_after_import(**kwargs: Any) -> None:
    from analytics.detection.engine import detect

    detect()


def detect_after_sync(**kwargs: Any) -> None:
    from analytics.detection.tasks import detect_soon

    detect_soon()


class DetectionConfig(AppConfig):
    name = "analytics.detection"

    def ready(self) -> None:
        import_finished.connect(detect_after_import)
        events_synced.connect(detect_after_sync)
