from django import template
from django.http import HttpRequest

from tenants.permissions import Permission, can

register = template.Library()


@register.filter
def may(request: HttpRequest, permission: str) -> bool:
    return can(request, Permission[permission])
