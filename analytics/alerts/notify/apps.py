from importlib import import_module
from typing import Any

from django.apps import AppConfig

from analytics.detection.signals import detection_finished


def notify_after_detection(**kwargs: Any) -> None:
    from analytics.alerts.notify.tasks import notify_of_fresh_news

    notify_of_fresh_news()


class NotifyConfig(AppConfig):
    name = "analytics.alerts.notify"

    def ready(self) -> None:
        import_module("analytics.alerts.notify.letters")  # for its composer
        detection_finished.connect(notify_after_detection)
