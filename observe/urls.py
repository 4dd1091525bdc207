from django.urls import URLPattern, URLResolver, include, path

from observe.api import probes

urlpatterns: list[URLPattern | URLResolver] = [
    path("api/v1/", include("observe.api.urls")),
    path("healthz", probes.healthz, name="healthz"),
    path("readyz", probes.readyz, name="readyz"),
    path("metrics", probes.metrics, name="metrics"),
    path("", include("observe.web.urls")),
]
