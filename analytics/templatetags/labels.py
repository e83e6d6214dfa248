from django import template

from core.durations import in_words

register = template.Library()


@register.filter
def words(key: str) -> str:
    return key.replace("_", " ")


@register.filter
def stem(phrase: str) -> str:
    """A word list's "*" allows any ending."""
    return phrase.replace("*", "…")


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:.2f} seconds" if 0 < seconds < 10 else in_words(seconds)
