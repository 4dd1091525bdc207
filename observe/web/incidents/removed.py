"""The page that a link leads to once its incident, check, SLA or data product has been deleted."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from observe.incidents.models import Removal


def removed(request: HttpRequest, removal: Removal | None) -> HttpResponse:
    if removal is None:
        raise Http404
    return render(request, "incidents/removed.html", {"removal": removal})
