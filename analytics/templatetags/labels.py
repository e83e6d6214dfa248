from django import template

register = template.Library()


@register.filter
def words(key: str) -> str:
    return key.replace("_", " ")


@register.filter
def stem(phrase: str) -> str:
    """A word list's "*" allows any ending."""
    return phrase.replace("*", "…")
