from collections.abc import Collection
from dataclasses import dataclass

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from lineage.core.names import DatasetName
from lineage.graph.walk import walk
from lineage.store.models import Dataset, Name
from observe.common.inputs import InputError
from observe.incidents.models import Impact, Incident
from observe.products.changes import delete_product
from observe.products.models import Product
from observe.quality.terms import TableStatus, worst
from observe.slas import changes, queries
from observe.slas.judging.upstream import DEPTH
from observe.slas.models import Period, Sla
from observe.web.common.forms import reporting
from observe.web.common.paging import paginate
from observe.web.common.roles import role_required
from observe.web.slas import figures
from observe.web.slas.forms import ProductForm, look_up, spell
from observe.web.slas.views import query_text

LISTED = 15


@dataclass
class ProductDataset:
    name: DatasetName
    dataset: Dataset | None  # None until an event names it

    @property
    def status(self) -> str:
        quality = getattr(self.dataset, "quality", None)
        return quality.status if quality else TableStatus.UNCHECKED


def _tables(names: Collection[DatasetName]) -> dict[DatasetName, ProductDataset]:
    found = (
        Name.objects.select_related("dataset__quality").defer("dataset__columns").in_bulk([name.id for name in names])
    )
    return {name: ProductDataset(name, found[name.id].dataset if name.id in found else None) for name in sorted(names)}


def _names(product: Product) -> list[DatasetName]:
    return [DatasetName(member.namespace, member.name) for member in product.members.all()]


def _hit_rate(slas: Collection[Sla]) -> float | None:
    verdicts = "".join(sla.recent for sla in slas)
    return verdicts.count("m") / len(verdicts) if verdicts else None


def _upstream(ids: set[int]) -> tuple[list[ProductDataset], int]:
    """The nearest, with those in trouble first, and how many there are."""
    depths = {key: depth for key, depth in walk(ids, "upstream", DEPTH).datasets.items() if depth}
    rows = Dataset.objects.filter(id__in=sorted(depths, key=depths.__getitem__)[:200]).select_related("quality")
    tables = [ProductDataset(DatasetName(row.namespace, row.name), row) for row in rows.defer("columns")]
    tables.sort(key=lambda table: (-TableStatus.values.index(table.status), table.name))
    return tables[:LISTED], len(depths)


def index(request: HttpRequest) -> HttpResponse:
    products = Product.objects.filter(name__icontains=query_text(request, "q")).order_by("name")
    page = paginate(request, products.prefetch_related("members", Prefetch("slas", queries.worst_first())))
    tables = _tables({name for product in page for name in _names(product)})
    rows = [
        {
            "product": product,
            "status": worst([tables[name].status for name in _names(product)]),
            "slas": list(product.slas.all()),
            "hit_rate": _hit_rate(product.slas.all()),
        }
        for product in page
    ]
    return render(request, "slas/products.html", {"page": page, "rows": rows})


def detail(request: HttpRequest, id: int) -> HttpResponse:
    product, now = get_object_or_404(Product, id=id), timezone.now()
    tables = list(_tables(_names(product)).values())
    ids = {table.dataset.id for table in tables if table.dataset}
    slas = list(queries.worst_first().defer(None).filter(product=product))
    affecting = Impact.objects.filter(dataset_id__in=ids, active=True).values("incident_id")
    incidents = Incident.objects.filter(id__in=affecting, state=Incident.State.OPEN).order_by("-opened_at")
    awaited = next((sla for sla in slas if sla.forecast and sla.forecast.path), None)
    upstream, upstream_count = _upstream(ids)
    context = {
        "product": product,
        "tables": tables,
        "slas": slas,
        "hit_rate": _hit_rate(slas),
        "incidents": incidents[:LISTED],
        "incident_count": incidents.count(),
        "months": figures.months(Period.objects.filter(sla__in=slas), timezone.localdate()),
        "awaited": awaited,
        "gantt": awaited and figures.gantt(awaited.forecast, now),
        "upstream": upstream,
        "upstream_count": upstream_count,
    }
    return render(request, "slas/product.html", context)


@role_required("editor")
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    product = get_object_or_404(Product, id=id) if id is not None else None
    form = ProductForm(request.POST or None, initial=ProductForm.initial_for(product) if product else None)
    if form.is_valid():
        with reporting(form):
            return redirect(changes.save_product(form.spec(), id)[0])
    return render(request, "slas/product_form.html", {"form": form, "product": product})


@require_POST
@role_required("editor")
def preview_form(request: HttpRequest) -> HttpResponse:
    form, names, unknown = ProductForm(request.POST), [], []
    form.is_valid()
    for line in form.lines():
        try:
            names.append(look_up(Dataset, line, "datasets"))
        except InputError:
            unknown.append(line)
    tables = list(_tables(names).values())
    ids = {table.dataset.id for table in tables if table.dataset}
    # What completes the line being typed, or else the tables that nothing reads: those are what people consume.
    offered = Dataset.objects.filter(dropped=False).exclude(id__in=ids).order_by("sort_name")
    offered = offered.filter(sort_name__contains=unknown[-1].lower()) if unknown else offered.filter(reader_count=0)
    context = {
        "tables": tables,
        "unknown": unknown,
        "upstream_count": _upstream(ids)[1],
        "offered": [(row[1], spell(*row)) for row in offered.values_list("namespace", "name")[:8]],
    }
    return render(request, "slas/product_preview.html", context)


@require_POST
@role_required("editor")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    product = get_object_or_404(Product, id=id)
    try:
        delete_product(product)
    except InputError as error:
        messages.error(request, str(error))
        return redirect(product)
    messages.success(request, f"The data product {product.name} is deleted.")
    return redirect("/products/")
