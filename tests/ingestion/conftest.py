import pytest

from analytics.detection.rules import RULES


@pytest.fixture(autouse=True)
def two_rules(monkeypatch):
    """Imports and syncs end by running the rules, and planning them all takes seconds."""
    kept = {name: RULES[name] for name in ("lookalike_domain", "own_domain_spoof")}
    for name in reversed(list(RULES)):
        monkeypatch.delitem(RULES, name)
    for name, rule in kept.items():
        monkeypatch.setitem(RULES, name, rule)
