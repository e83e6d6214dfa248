from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate


class OpsConfig(AppConfig):
    name = "config.ops"

    def ready(self) -> None:
        from config.ops.checks import (
            check_mail_settings,
            check_sandbox,
            check_server_settings,
            check_settings,
        )
        from config.ops.deploy_checks import check_deployment
        from config.ops.schedules import install_schedules
        from config.ops.untrusted_proxies import untrusted_proxy
        from core import peers
        from ingestion.store.files import storage
        from mailqueue.incidents.watches import WATCHES
        from tenants.signup.uptake import falling_confirmations

        WATCHES.extend([falling_confirmations, untrusted_proxy])
        peers.SHARED["e"] = peers.Shared(
            "EVENT_STORE",
            lambda: storage().identity(),
            "All need the same bucket or folder, and one that was emptied or is not mounted "
            "counts as another.",
        )
        checks.register(check_settings)
        checks.register(check_mail_settings)
        checks.register(check_server_settings, "mailward")
        checks.register(check_sandbox, "mailward")
        checks.register(check_deployment, "mailward", deploy=True)
        post_migrate.connect(install_schedules)
