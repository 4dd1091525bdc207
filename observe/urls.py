from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("api/v1/", include("observe.api.urls")),
    path("", include("observe.operations.urls")),
    path("", include("observe.accounts.urls")),
    path("", include("observe.slas.urls")),
    path("", include("observe.alerts.urls")),
    path("", include("observe.web.urls")),
]
