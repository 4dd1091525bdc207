"""The pages that list, show and edit SLAs."""

from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils import timezone

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset, Job
from observe.common.delivery import is_email
from observe.common.inputs import InputError
from observe.incidents.models import Removal
from observe.incidents.removals import removal_of
from observe.scope.environments.queries import in_environment
from observe.scope.products.models import Product
from observe.slas import changes, queries
from observe.slas.models import Sla
from observe.slas.preview import preview
from observe.slas.specs import KINDS_WITH_WINDOW, SLA_FIELDS, read_sla, write_sla
from observe.slas.suggestions import suggest
from observe.web.common import environments, params
from observe.web.common.forms import EntryForm, reporting, spell
from observe.web.common.paging import paginate, sort
from observe.web.common.roles import action_for, role_required, signed_in
from observe.web.common.shortcuts import removed
from observe.web.slas import figures


def _name_field(key: str) -> forms.CharField:
    """Makes a field that offers the names of datasets or jobs as one types."""
    attrs = {
        "list": f"{key}-names",
        "autocomplete": "off",
        "placeholder": "Start typing its name",
        "hx-get": reverse_lazy("sla-names"),
        "hx-trigger": "input changed delay:150ms",
        "hx-target": f"#{key}-names",
    }
    return forms.CharField(required=False, widget=forms.TextInput(attrs))


class SlaForm(EntryForm):
    """Shows only the subject that the field `on` chooses, and the term that the field `kind` chooses."""

    declared = [field for field in SLA_FIELDS if field.key != "paused"]
    on = forms.ChoiceField(label="Applies to", choices=Sla.On, initial=Sla.On.DATASET)
    dataset = _name_field("dataset")
    job = _name_field("job")
    kind = forms.ChoiceField(choices=Sla.Kind, initial=Sla.Kind.DEADLINE)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.order_fields(["name", "on", *Sla.On.values, "kind"])

    @classmethod
    def initial_for(cls, sla: Sla) -> dict[str, Any]:
        return write_sla(sla) | {"on": sla.on, "kind": sla.kind}

    def sla(self, paused: bool = False, **changes: str) -> Sla:
        values = self.cleaned_data | changes
        on, kind = values.get("on", Sla.On.DATASET), values.get("kind", Sla.Kind.DEADLINE)
        for key in (on, kind):
            if not values.get(key):
                raise InputError((key,), "This is missing.")
        # The browser also sends the hidden fields, which must not be read.
        hidden = {*Sla.On.values, *Sla.Kind.values, *(() if kind in KINDS_WITH_WINDOW else ["window"])} - {on, kind}
        return read_sla(self.entry({key: value for key, value in values.items() if key not in hidden}), paused=paused)


def index(request: HttpRequest) -> HttpResponse:
    slas = queries.worst_first().filter(**params.filters(request, "state", "kind", q="name__icontains"))
    if "sort" in request.GET:
        slas = sort(request, slas, {"name": "name", "state": "urgency", "deadline": "deadline"}, "state")
    counts = queries.count_by_state(in_environment(Sla.objects.all(), environments.chosen(request)))
    context = {
        "page": paginate(request, environments.filtered(request, slas)),
        "states": [(state, state.label, counts.get(state, 0)) for state in queries.URGENCY],
        "any_sla": bool(counts) or Sla.objects.exists(),
        "kinds": Sla.Kind.choices,
        "default_sort": "state",
    }
    return render(request, "slas/index.html", context)


def detail(request: HttpRequest, id: int) -> HttpResponse:
    sla, now = Sla.objects.select_related("product").filter(id=id).first(), timezone.now()
    if sla is None:
        return removed(request, removal_of(id, Removal.Reason.SLA))
    periods, day = sla.periods.order_by("-at"), params.day(request, "day")
    misses = queries.latest_misses(sla, 10)
    key, page = sla.subject or 0, paginate(request, periods.filter(day=day) if day else periods, 10)
    context = {
        "sla": sla,
        "dataset": dataset_by_id(key) if sla.on == Sla.On.DATASET else None,
        "job": Job.objects.filter(id=key).first() if sla.on == Sla.On.JOB else None,
        "gantt": figures.gantt(sla.forecast, now),
        "months": figures.months(sla.periods.all(), now.astimezone(ZoneInfo(sla.zone)).date()),
        "margins": figures.margins(sla, list(periods.filter(kind=sla.kind)[:60])),
        "timed": sla.kind in (Sla.Kind.DEADLINE, Sla.Kind.DURATION),
        "day": day,
        "page": page,
        "kinds": {period.kind for period in page},
        "only_days": all(period.is_day for period in page),
        "misses": misses,
        "owner_is_mailed": is_email(sla.owner) or bool(sla.product and is_email(sla.product.owner)),
        "incident_id": next((incident for miss, incident in misses if not miss.ended_at), None),
    }
    return render(request, "slas/detail.html", context)


def _starting_point(request: HttpRequest) -> dict[str, Any]:
    """Fills in a new form with the dataset, job or product that the address names."""
    ids = {key: params.as_id(params.text(request, key)) or 0 for key in Sla.On.values}
    initial = {"timezone": signed_in(request).time_zone}
    if dataset := dataset_by_id(ids["dataset"]):
        return initial | {"dataset": spell(dataset.namespace, dataset.name)}
    if job := Job.objects.filter(id=ids["job"]).first():
        return initial | {"on": Sla.On.JOB, "job": spell(job.namespace, job.name)}
    if product := Product.objects.filter(id=ids["product"]).first():
        return initial | {"on": Sla.On.PRODUCT, "product": product.name}
    return initial


@role_required("editor")
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    form, sla = SlaForm.editing(request, Sla, id, "new-sla", _starting_point(request))
    if form.is_valid():
        with reporting(form):
            return redirect(changes.save_sla(form.sla(paused=bool(sla and sla.paused)), id, str(request.user))[0])
    return render(request, "slas/form.html", {"form": form, "sla": sla})


@role_required("editor")
def preview_form(request: HttpRequest) -> HttpResponse:
    form, now, context = SlaForm(request.GET), timezone.now(), dict[str, object]()
    form.is_valid()
    try:
        # Suggestions need only the subject, so valid terms stand in for those that are still being typed.
        context["suggestions"] = suggest(form.sla(name="preview", kind=Sla.Kind.FRESHNESS, freshness="1h"), now)
        context["preview"] = preview(form.sla(name="preview"), now)
    except InputError as error:
        context["problem"] = form.cleaned_data.get(str(error.place[0])) and str(error)
    return render(request, "slas/preview.html", context)


@role_required("editor")
def names(request: HttpRequest) -> HttpResponse:
    model, key = (Job, "job") if "job" in request.GET else (Dataset, "dataset")
    rows = model.objects.filter(sort_name__contains=params.text(request, key).lower()).order_by("sort_name")
    found = [spell(*row) for row in rows.values_list("namespace", "name")[:20]]
    return render(request, "slas/names.html", {"names": found})


@action_for("editor")
def pause(request: HttpRequest, id: int) -> HttpResponse:
    if Sla.objects.filter(id=id).exists():
        changes.set_paused(id, "paused" in request.POST, str(request.user))
    return redirect("sla", id)


@action_for("editor")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    if not (sla := Sla.objects.filter(id=id).first()):
        return removed(request, removal_of(id, Removal.Reason.SLA))
    changes.delete_sla(sla.id, str(request.user))
    messages.success(request, f"The SLA {sla.name} is deleted.")
    return redirect("slas")
