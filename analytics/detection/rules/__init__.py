from analytics.detection.rules.impersonation import lookalike_domain, own_domain_spoof, staff_name

RULES = {
    rule.name: rule for rule in (staff_name.RULE, lookalike_domain.RULE, own_domain_spoof.RULE)
}


def rule_title(name: str) -> str:
    """Alerts outlive the rules that raised them."""
    return RULES[name].title if name in RULES else name
