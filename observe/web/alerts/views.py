"""The pages for sent alerts, watching, and alert routes."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset
from observe.alerts.messages import send_test
from observe.alerts.models import Message, Route
from observe.alerts.routing import Audience, mailboxes
from observe.alerts.specs import save_route
from observe.alerts.watching import set_watching, watched_datasets, watched_products
from observe.products.models import Product
from observe.web.alerts.forms import RouteForm
from observe.web.common import environments, params
from observe.web.common.forms import reporting
from observe.web.common.paging import paginate
from observe.web.common.roles import role_required, signed_in


def index(request: HttpRequest) -> HttpResponse:
    user, rows = signed_in(request), Message.objects.defer("text", "body").order_by("-id")
    rows = rows.filter(**{key: value for key in ("state", "channel") if (value := params.text(request, key))})
    if words := params.text(request, "q"):
        rows = rows.filter(subject__icontains=words) | rows.filter(label__icontains=words)
    if incident := params.as_id(params.text(request, "incident")):
        rows = rows.filter(incident_id=incident)
    context = {
        "page": paginate(request, rows),
        "states": Message.State.choices,
        "mail_server": settings.EMAIL_CONFIGURED,
        "defaults": settings.ALERT_EMAILS,
        "routes": Route.objects.order_by("name").only("name"),
        "retrying": Message.objects.filter(state=Message.State.WAITING).exclude(error="").count(),
        "watched_datasets": watched_datasets(user),
        "watched_products": watched_products(user),
    }
    return render(request, "alerts/index.html", context)


def detail(request: HttpRequest, id: int) -> HttpResponse:
    return render(request, "alerts/detail.html", {"alert": get_object_or_404(Message, id=id)})


@require_POST
@role_required("editor")
def test(request: HttpRequest) -> HttpResponse:
    user, choice, audience = signed_in(request), request.POST.get("to", "me"), Audience()
    if choice != "me" and not user.is_admin:
        raise PermissionDenied("Only an admin can send a test to others.")
    options = {str(id): audience.of_route(route) for id, route in audience.routes.items()}
    options |= {"me": mailboxes(filter(None, [user.email])), "defaults": mailboxes(settings.ALERT_EMAILS)}
    sent = send_test(options.get(choice, set()), str(user))
    if not sent:
        messages.error(request, "There is no address to send the test to.")
    return redirect(sent[0] if len(sent) == 1 else "alerts")


@require_POST
def watch_dataset(request: HttpRequest, id: int) -> HttpResponse:
    if not (dataset := dataset_by_id(id)):
        raise Http404
    _watch(request, dataset)
    return redirect("dataset", dataset.id)


@require_POST
def watch_product(request: HttpRequest, id: int) -> HttpResponse:
    _watch(request, get_object_or_404(Product, id=id))
    return redirect("product", id)


def _watch(request: HttpRequest, thing: Dataset | Product) -> None:
    user = signed_in(request)
    set_watching(user, thing, "watch" in request.POST)
    if "watch" in request.POST and not (user.email and settings.EMAIL_CONFIGURED):
        lacking = "no mail server is set" if user.email else "your profile has no email address"
        messages.warning(request, f"You are watching {thing.name}, but nothing will reach you: {lacking}.")


@role_required("admin")
def routes(request: HttpRequest) -> HttpResponse:
    rows = Route.objects.prefetch_related("products").order_by("name")
    context = {"routes": rows, "defaults": settings.ALERT_EMAILS, "has_environments": environments.offered(request)}
    return render(request, "alerts/routes.html", context)


@role_required("admin")
def edit_route(request: HttpRequest, id: int | None = None) -> HttpResponse:
    route = get_object_or_404(Route, id=id) if id is not None else None
    form = RouteForm(request.POST or None, initial=RouteForm.initial_for(route) if route else None)
    if form.is_valid():
        with reporting(form):
            secret = route and route.secret
            saved, _ = save_route(form.spec(), route)
            messages.success(request, f"The route {saved.name} is saved.")
            # A new signing secret is shown on the route's own page.
            return redirect("edit-route", saved.id) if saved.secret and not secret else redirect("routes")
    return render(request, "alerts/route.html", {"form": form, "route": route})


@require_POST
@role_required("admin")
def delete_route(request: HttpRequest, id: int) -> HttpResponse:
    get_object_or_404(Route, id=id).delete()
    return redirect("routes")
