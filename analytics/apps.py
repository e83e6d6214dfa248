from django.apps import AppConfig


class AnalyticsConfig(AppConfig):
    name = "analytics"

    def ready(self) -> None:
        from analytics.exports.masking import mask_numbers
        from tenants.audit.trail import MASKS

        MASKS.append(mask_numbers)
