import pytest

from analytics.detection.rules import RULES
from analytics.detection.rules.impersonation.lookalike_domain import RULE


@pytest.fixture(autouse=True)
def one_rule(monkeypatch):
    """Imports and syncs end by running the rules, and planning them all takes seconds."""
    for name in reversed(list(RULES)):
        monkeypatch.delitem(RULES, name)
    monkeypatch.setitem(RULES, RULE.name, RULE)
