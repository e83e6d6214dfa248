from django import template

from core import hostile_text

register = template.Library()


@register.filter
def reveal(text: str | None) -> str:
    return hostile_text.reveal(str(text or ""))


@register.filter
def defang(url: str | None) -> str:
    return hostile_text.reveal(hostile_text.defang(url or ""))
