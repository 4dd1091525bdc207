"""Serves Plotly's script from the installed plotly package."""

import gzip
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import etag, require_safe
from django.views.decorators.vary import vary_on_headers

PLOTLY = distribution("plotly")


@cache
def _script(compressed: bool) -> bytes:
    if compressed:
        return gzip.compress(_script(False), compresslevel=6)
    return Path(str(PLOTLY.locate_file("plotly/package_data/plotly.min.js"))).read_bytes()


@login_not_required
@require_safe
@cache_control(public=True, max_age=86400)
@vary_on_headers("Accept-Encoding")
@etag(lambda request: f'W/"{PLOTLY.version}"')
def plotly(request: HttpRequest) -> HttpResponse:
    compressed = "gzip" in request.headers.get("Accept-Encoding", "")
    headers = {"Content-Encoding": "gzip"} if compressed else {}
    return HttpResponse(_script(compressed), content_type="text/javascript; charset=utf-8", headers=headers)
