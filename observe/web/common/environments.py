"""Reads `?environment=`, and applies it to the rows of a page."""

from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest

from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import environment_names, in_environment, present_name, with_environment
from observe.web.common import params

M = TypeVar("M", bound=Model)


def offered(request: HttpRequest) -> list[str]:
    """Lists the environments to choose from, or none if there is only production. The request caches the list."""
    if "environments" not in vars(request):
        names = environment_names()
        vars(request)["environments"] = [PRODUCTION, *names] if names else []
    return list(vars(request)["environments"])


def chosen(request: HttpRequest) -> str:
    """Gives the environment that the address names, or an empty string for all of them.

    An unknown name is refused, because every environment's rows would pass for those of the one that was asked for.
    """
    name, names = params.text(request, "environment").lower(), offered(request)
    if not name or (name == PRODUCTION and not names):
        return ""
    if name not in names and (name := present_name(name)) not in names:
        raise Http404
    return name


def labelled(request: HttpRequest, rows: QuerySet[M]) -> QuerySet[M]:
    """Adds the `environment` that a row's label shows."""
    return with_environment(rows) if offered(request) else rows


def filtered(request: HttpRequest, rows: QuerySet[M]) -> QuerySet[M]:
    """Keeps the rows of the chosen environment, and labels them."""
    return labelled(request, in_environment(rows, chosen(request)))
