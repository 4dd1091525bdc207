"""Look-ups and addresses that several pages need."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset
from observe.incidents.models import Incident, Removal


def dataset_or_404(dataset_id: int) -> Dataset:
    if dataset := dataset_by_id(dataset_id):
        return dataset
    raise Http404


def column_path(dataset_id: int | str, column: str) -> str:
    """Gives the address of the explorer, following one column."""
    return reverse("explorer", query={"dataset": dataset_id, "column": f"{dataset_id}:{column}"})


def refused(request: HttpRequest, incident: Incident, reason: str) -> HttpResponse:
    """Returns to the top of an incident's page, where the reason shows, and not to the fold that the form was in."""
    messages.error(request, reason)
    return redirect(f"{incident.get_absolute_url()}#main")


def removed(request: HttpRequest, removal: Removal | None) -> HttpResponse:
    """Answers a link to an incident, check, SLA or data product that has been deleted."""
    if removal is None:
        raise Http404
    return render(request, "incidents/removed.html", {"removal": removal})
