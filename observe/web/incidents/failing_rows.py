"""The page with a few of a failure's rows."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from observe.incidents.failing_rows import fetch_sample
from observe.incidents.models import Failure
from observe.warehouses.errors import NoAnswerError
from observe.web.common.roles import action_for


@never_cache
@action_for("editor")
def sample(request: HttpRequest, id: int) -> HttpResponse:
    failure = get_object_or_404(Failure.objects.select_related("incident"), id=id, incident__isnull=False)
    context: dict[str, object] = {"failure": failure}
    try:
        context["sample"] = fetch_sample(failure)
    except NoAnswerError as error:
        context["problem"] = f"The rows could not be fetched, because {error}."
    return render(request, "incidents/sample.html", context)
