from importlib import import_module

from django.apps import AppConfig

WITH_COMPOSERS = (
    "tenants.invitations",
    "tenants.accounts.password_reset",
    "tenants.signup.confirmation",
)


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        for module in WITH_COMPOSERS:
            import_module(module)
