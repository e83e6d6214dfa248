from django.apps import AppConfig


class AnalyticsConfig(AppConfig):
    name = "analytics"

    def ready(self) -> None:
        from analytics.alerts import revocation
        from analytics.exports.masking import mask_numbers
        from analytics.indicators.banners import list_banners
        from analytics.queue_health.actions import actions_between
        from mailqueue.incidents.report import ACTION_SOURCES
        from tenants.audit.trail import MASKS
        from tenants.banners import BANNER_SOURCES
        from tenants.revocation import REVOCABLE

        BANNER_SOURCES.append(revocation.stopped_banners)
        BANNER_SOURCES.append(list_banners)
        REVOCABLE.extend(revocation.KINDS)
        MASKS.append(mask_numbers)
        ACTION_SOURCES.append(actions_between)
