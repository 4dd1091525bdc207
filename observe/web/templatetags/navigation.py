"""The tags that draw the menu and every row of tabs."""

from typing import Any

from django import template
from django.template import Context

from observe.web.common import navigation
from observe.web.common.navigation import Link

register = template.Library()


@register.simple_tag(takes_context=True)
def menu(context: Context) -> list[Link]:
    return navigation.menu(context["request"])


@register.inclusion_tag("ui/tabs.html", takes_context=True)
def section_tabs(context: Context) -> dict[str, Any]:
    if not (section := navigation.section_of(context["request"])):
        return {}
    return {"label": section.label, "links": navigation.tabs_of(section, context["request"], context["user"])}


@register.inclusion_tag("ui/tabs.html", takes_context=True)
def page_tabs(context: Context, label: str, **labels: str) -> dict[str, Any]:
    """Makes the tabs of a page about one thing. Each keyword is a value of `?tab=`, and the first is the default."""
    path, default = context["request"].path, next(iter(labels))
    links = [
        Link(path if key == default else f"{path}?tab={key}", text, key == context["tab"])
        for key, text in labels.items()
    ]
    return {"label": label, "links": links}
