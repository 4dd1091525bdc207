from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from observe.web import params, search


def results(request: HttpRequest) -> HttpResponse:
    words, brief = params.text(request, "q"), "brief" in request.GET
    limit = 5 if brief else 25
    context = {
        "words": words,
        "limit": limit,
        "datasets": search.datasets(words, limit),
        "columns": search.columns(words, limit),
        "jobs": search.jobs(words, limit),
        "checks": search.checks(words, limit),
    }
    return render(request, "search/hits.html" if brief else "search/search.html", context)
