"""The filter and the labels for environments. They show nothing while there is only production."""

from typing import Any

from django import template
from django.db.models import Model
from django.template import Context
from django.urls import reverse
from django.utils.html import format_html

from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import environment_of
from observe.web.common.environments import chosen, offered
from observe.web.templatetags.ui import select

register = template.Library()


@register.inclusion_tag("environments/select.html", takes_context=True)
def environment_select(context: Context, blank: str = "Any environment") -> dict[str, Any]:
    options = [(name, name) for name in offered(context["request"])]
    return select(context, "environment", "Environment", options, blank, chosen(context["request"]))


@register.filter
def environment_label(name: str) -> str:
    """Labels an environment other than production. In a list, pass the `environment` that the view gave the row."""
    if not name or name == PRODUCTION:
        return ""
    return format_html('<span class="tag environment" title="In the environment {0}">{0}</span>', name)


@register.simple_tag(takes_context=True)
def environment_name(context: Context, thing: Model) -> str:
    """Looks up the environment of the one thing that a page is about."""
    return environment_of(thing) if offered(context["request"]) else PRODUCTION


@register.simple_tag(takes_context=True)
def label_of(context: Context, thing: Model) -> str:
    return environment_label(environment_name(context, thing))


@register.simple_tag(takes_context=True)
def list_url(context: Context, page: str, **query: object) -> str:
    """Gives the address of a list, filtered by the `environment` of this page if it has one."""
    return reverse(page, query=query | ({"environment": context["environment"]} if context.get("environment") else {}))
