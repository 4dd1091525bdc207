"""The pages that list, show and edit data products."""

from typing import Any

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from lineage.store.models import Dataset
from observe.common.inputs import InputError
from observe.incidents.models import Removal
from observe.incidents.queries import failed_writers, open_incidents_affecting
from observe.incidents.removals import removal_of
from observe.quality.terms import worst
from observe.scope.products.models import Product
from observe.scope.products.specs import MOST_MEMBERS, PRODUCT_FIELDS, read_product
from observe.slas import changes
from observe.slas import products as queries
from observe.slas.models import Period, hit_rate
from observe.slas.queries import worst_first
from observe.web.common import params
from observe.web.common.flags import with_flags
from observe.web.common.forms import EntryForm, lines_of, look_up, reporting, spell
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for, role_required
from observe.web.common.shortcuts import removed
from observe.web.common.statuses import JOB_FAILED
from observe.web.slas import figures

LISTED = 15


class ProductForm(EntryForm):
    declared = PRODUCT_FIELDS

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["datasets"].widget.attrs |= {"rows": 6, "class": "mono", "spellcheck": "false"}


def index(request: HttpRequest) -> HttpResponse:
    products = Product.objects.filter(name__icontains=params.text(request, "q")).order_by("name")
    page = paginate(request, products.prefetch_related("members", Prefetch("slas", worst_first())))
    tables = queries.datasets_named({name for product in page for name in product.dataset_names().values()})
    failing = failed_writers(queries.known_ids(tables.values()))
    rows = [
        {
            "product": product,
            "status": worst([each.status for each in own]),
            "flag": JOB_FAILED if failing.keys() & queries.known_ids(own) else None,
            "slas": list(product.slas.all()),
            "hit_rate": hit_rate(product.slas.all()),
        }
        for product in page
        for own in [[tables[name] for name in product.dataset_names().values()]]
    ]
    return render(request, "products/index.html", {"page": page, "rows": rows})


def detail(request: HttpRequest, id: int) -> HttpResponse:
    product, now = Product.objects.filter(id=id).first(), timezone.now()
    if product is None:
        return removed(request, removal_of(id, Removal.Reason.PRODUCT))
    tables = list(queries.datasets_named(product.dataset_names().values()).values())
    ids = queries.known_ids(tables)
    slas = list(worst_first().defer(None).filter(product=product))
    incidents = open_incidents_affecting(ids)
    awaited = next((sla for sla in slas if sla.forecast and sla.forecast.path), None)
    upstream = queries.upstream_ids(ids)
    nearest = queries.worst_of_nearest(upstream)[:LISTED]
    with_flags(each.dataset for each in tables + nearest if each.dataset)
    context = {
        "product": product,
        "tables": tables,
        "slas": slas,
        "hit_rate": hit_rate(slas),
        "incidents": incidents.order_by("-opened_at")[:LISTED],
        "incident_count": incidents.count(),
        "months": figures.months(Period.objects.filter(sla__in=slas), timezone.localdate()),
        "awaited": awaited,
        "gantt": awaited and figures.gantt(awaited.forecast, now),
        "upstream": nearest,
        "upstream_count": len(upstream),
    }
    return render(request, "products/detail.html", context)


@role_required("editor")
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    form, product = ProductForm.editing(request, Product, id, "new-product")
    if form.is_valid():
        with reporting(form):
            return redirect(changes.save_product(read_product(form.entry()), id, str(request.user))[0])
    return render(request, "products/form.html", {"form": form, "product": product})


@action_for("editor")
def preview_form(request: HttpRequest) -> HttpResponse:
    form, names, unknown = ProductForm(request.POST), [], []
    form.is_valid()
    for line in lines_of(form.cleaned_data.get("datasets", ""))[:MOST_MEMBERS]:
        try:
            names.append(look_up(Dataset, line, "datasets"))
        except InputError:
            unknown.append(line)
    tables = list(queries.datasets_named(names).values())
    ids = queries.known_ids(tables)
    offered = queries.suggested_members(ids, unknown[-1] if unknown else "")
    context = {
        "tables": tables,
        "unknown": unknown,
        "upstream_count": len(queries.upstream_ids(ids)),
        "offered": [(row[1], spell(*row)) for row in offered.values_list("namespace", "name")[:8]],
    }
    return render(request, "products/preview.html", context)


@action_for("editor")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    if not (product := Product.objects.filter(id=id).first()):
        return removed(request, removal_of(id, Removal.Reason.PRODUCT))
    try:
        changes.delete_product(product, str(request.user))
    except InputError as error:
        messages.error(request, str(error))
        return redirect(product)
    messages.success(request, f"The data product {product.name} is deleted.")
    return redirect("products")
