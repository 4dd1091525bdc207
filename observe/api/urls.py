from django.urls import path, re_path

from lineage.ingest.http import post_artifacts, post_batch, post_event
from observe.api.api import api
from observe.api.ingest import ingest, no_such_route

# A producer that is redirected turns its POST into an empty GET, so the ingest routes accept a trailing slash.
urlpatterns = [
    re_path(r"^lineage/?$", ingest(post_event)),
    re_path(r"^lineage/batch/?$", ingest(post_batch)),
    re_path(r"^dbt/artifacts/?$", ingest(post_artifacts)),
    path("", api.urls),
    re_path("", no_such_route),
]
