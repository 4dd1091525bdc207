from django.urls import path, register_converter
from django.urls.converters import IntConverter

from observe.web import params
from observe.web.views import (
    assets,
    checks,
    connect,
    datasets,
    explorer,
    incidents,
    jobs,
    overview,
    quality,
    runs,
    search,
)


class IdConverter(IntConverter):
    """A number too large for the database is no page."""

    def to_python(self, value: str) -> int:
        if (found := params.as_id(value)) is None:
            raise ValueError(value)
        return found


register_converter(IdConverter, "key")

urlpatterns = [
    path("", overview.overview),
    path("assets/plotly.js", assets.plotly),
    path("search/", search.results),
    path("incidents/", incidents.incident_list),
    path("incidents/<key:id>/", incidents.incident),
    path("incidents/<key:id>/<slug:action>/", incidents.act),
    path("lineage/", explorer.explorer),
    path("lineage/find/", explorer.find),
    path("lineage/panel/<key:id>/", explorer.panel),
    path("quality/", quality.dashboard),
    path("quality/export/", quality.export),
    path("datasets/", datasets.dataset_list),
    path("datasets/<key:id>/", datasets.dataset),
    path("checks/", checks.check_list),
    path("checks/<key:id>/", checks.check),
    path("checks/<key:id>/<slug:action>/", checks.act),
    path("jobs/", jobs.job_list),
    path("jobs/<key:id>/", jobs.job),
    path("runs/<str:key>/", runs.run),
    path("events/<key:id>/", runs.event),
    path("connect/", connect.guide),
    path("connect/problems/", connect.problems),
    path("connect/twins/", connect.twins),
    path("connect/aliases/", connect.confirm_alias),
    path("connect/aliases/<key:id>/undo/", connect.undo_alias),
]
