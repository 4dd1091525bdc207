from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from observe.web.common import environments, params
from observe.web.search import queries


def results(request: HttpRequest) -> HttpResponse:
    words, brief = params.text(request, "q"), "brief" in request.GET
    limit, environment = 5 if brief else 25, environments.chosen(request)
    context = {
        "words": words,
        "limit": limit,
        "environment": environment,
        "datasets": queries.datasets(words, limit, environment),
        "columns": queries.columns(words, limit, environment),
        "jobs": queries.jobs(words, limit, environment),
        "checks": queries.checks(words, limit, environment),
    }
    return render(request, "search/hits.html" if brief else "search/search.html", context)
