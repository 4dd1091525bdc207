from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from observe.web.common import params
from observe.web.search import queries


def results(request: HttpRequest) -> HttpResponse:
    words, brief = params.text(request, "q"), "brief" in request.GET
    limit = 5 if brief else 25
    context = {
        "words": words,
        "limit": limit,
        "datasets": queries.datasets(words, limit),
        "columns": queries.columns(words, limit),
        "jobs": queries.jobs(words, limit),
        "checks": queries.checks(words, limit),
    }
    return render(request, "search/hits.html" if brief else "search/search.html", context)
