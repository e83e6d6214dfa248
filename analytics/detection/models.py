from django.db import models

from tenants.models import TenantModel


class RuleState(TenantModel):
    """How far one rule has got."""

    rule = models.CharField(max_length=100)
    last_batch = models.PositiveBigIntegerField(default=0)
    # A hash of the rule, the own domains and the people. When it changes, all is judged again.
    context = models.CharField(max_length=64, blank=True)
    error = models.TextField(blank=True)
    ran_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint("organisation", "rule", name="rule_state_unique")]

    def __str__(self) -> str:
        return self.rule
