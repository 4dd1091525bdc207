"""The search page, and the results of the search dialog."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from observe.catalog import search as queries
from observe.web.common import environments, params
from observe.web.common.flags import with_flags


def results(request: HttpRequest) -> HttpResponse:
    words, brief = params.text(request, "q"), "brief" in request.GET
    limit, environment = 5 if brief else 25, environments.chosen(request)
    found = queries.everything(words, limit, environment)
    with_flags(found["datasets"])
    context = {"words": words, "limit": limit, "environment": environment, **found}
    return render(request, "search/hits.html" if brief else "search/search.html", context)
