from django.apps import AppConfig


class KeepingConfig(AppConfig):
    name = "ingestion.keeping"

    def ready(self) -> None:
        from ingestion.keeping.screening import without_erased
        from tenants.audit.trail import SCREENS

        SCREENS.append(without_erased)
