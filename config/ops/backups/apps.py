from django.apps import AppConfig


class BackupsConfig(AppConfig):
    name = "config.ops.backups"

    def ready(self) -> None:
        from config.ops.backups.restore_warnings import restore_banners
        from config.ops.backups.resuming import pause_banners
        from config.ops.backups.runs import failing_backups
        from mailqueue.incidents.watches import WATCHES
        from tenants.banners import BANNER_SOURCES

        WATCHES.append(failing_backups)
        BANNER_SOURCES.extend([pause_banners, restore_banners])
