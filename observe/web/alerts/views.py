"""The pages for sent alerts, and watching."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from lineage.store.models import Dataset
from observe.accounts import mail
from observe.alerts.channels import CHANNELS
from observe.alerts.channels.email import mailboxes
from observe.alerts.messages import send_test
from observe.alerts.models import Message, Route
from observe.alerts.watching import set_watching, watched_datasets, watched_products
from observe.scope.products.models import Product
from observe.web.common import params
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for, signed_in
from observe.web.common.shortcuts import dataset_or_404


def index(request: HttpRequest) -> HttpResponse:
    user, rows = signed_in(request), Message.objects.defer("text", "body", "parts").order_by("-id")
    rows = rows.filter(**params.filters(request, "state", channel="destination__channel"))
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
        "undelivered": mail.undelivered().count() if user.is_admin else 0,
        "watched_datasets": watched_datasets(user),
        "watched_products": watched_products(user),
    }
    return render(request, "alerts/index.html", context)


def detail(request: HttpRequest, id: int) -> HttpResponse:
    alert = get_object_or_404(Message.objects.select_related("destination"), id=id)
    return render(request, "alerts/detail.html", {"alert": alert, "channel": CHANNELS[alert.destination.channel]})


@action_for("editor")
def test(request: HttpRequest) -> HttpResponse:
    user, choice = signed_in(request), request.POST.get("to", "me")
    if choice != "me" and not user.is_admin:
        raise PermissionDenied("Only an admin can send a test to others.")
    options = {
        str(route.id): {*route.destinations.all(), *route.escalations.all()}
        for route in Route.objects.prefetch_related("destinations", "escalations")
    }
    options |= {"me": mailboxes(filter(None, [user.email])), "defaults": mailboxes(settings.ALERT_EMAILS)}
    sent = send_test(options.get(choice, set()), str(user))
    if not sent:
        messages.error(request, "There is no address to send the test to.")
    return redirect(sent[0] if len(sent) == 1 else "alerts")


@require_POST
def watch_dataset(request: HttpRequest, id: int) -> HttpResponse:
    dataset = dataset_or_404(id)
    _watch(request, dataset)
    return redirect("dataset", dataset.id)


@require_POST
def watch_product(request: HttpRequest, id: int) -> HttpResponse:
    if not (product := Product.objects.filter(id=id).first()):
        messages.info(request, "That data product has been deleted, so nobody watches it.")
        return redirect("products")
    _watch(request, product)
    return redirect("product", id)


def _watch(request: HttpRequest, thing: Dataset | Product) -> None:
    user = signed_in(request)
    set_watching(user, thing, "watch" in request.POST)
    if "watch" in request.POST and not (user.email and settings.EMAIL_CONFIGURED):
        lacking = "no mail server is set" if user.email else "your profile has no email address"
        messages.warning(request, f"You are watching {thing.name}, but nothing will reach you: {lacking}.")
