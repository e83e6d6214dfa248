from typing import Any

from django.apps import AppConfig

from ingestion.sync.signals import import_finished


def detect_after_import(**kwargs: Any) -> None:
    from analytics.detection.engine import detect

    detect()


class DetectionConfig(AppConfig):
    name = "analytics.detection"

    def ready(self) -> None:
        import_finished.connect(detect_after_import)
