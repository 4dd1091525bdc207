"""Gives each route, message and thread its destination.

Until now a row named its recipient by an email address, or by the id of a route that held the URL.
"""

from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef

from lineage.core.ids import make_id


def fill(apps: Any, schema_editor: Any) -> None:
    Destination, Message, RecipientState, Route = (
        apps.get_model("alerts", name) for name in ("Destination", "Message", "RecipientState", "Route")
    )
    pauses = dict(apps.get_model("outbox", "Pause").objects.values_list("id", "until"))

    def stored(channel: str, address: str, *secret: str) -> int:
        id = make_id("destination", channel, address, *(("secret", *secret) if secret else ()))
        values = {"channel": channel, "address": address, "paused_until": pauses.get(make_id("url", address))}
        Destination.objects.get_or_create(id=id, defaults=values | {"options": {"secret": secret[0]} if secret else {}})
        return id

    ids: dict[tuple[str, str], int] = {}
    routes = defaultdict[int, list[str]](list)
    for route in Route.objects.order_by("id"):
        own = {("email", address.lower()): stored("email", address.lower()) for address in route.emails}
        if route.slack:
            own["slack", str(route.id)] = stored("slack", route.slack)
        if route.webhook:
            own["webhook", str(route.id)] = stored("webhook", route.webhook, route.secret)
        ids |= own
        route.destinations.set(own.values())
        for id in own.values():
            routes[id].append(f"route:{route.id}")

    named = {
        pair
        for model in (Message, RecipientState)
        for pair in model.objects.values_list("channel", "address").distinct()
    }
    for channel, address in sorted(named):
        # The URL of a route that was deleted is not known, and nothing could be sent to it before either.
        id = ids.get((channel, address)) or stored(channel, address if channel == "email" else "")
        # Nothing recorded why somebody heard. Watchers and owners are found again from the incident itself.
        subscriptions = ["default", *routes[id]]
        RecipientState.objects.filter(channel=channel, address=address).update(
            destination_id=id, subscriptions=subscriptions
        )
        messages = Message.objects.filter(channel=channel, address=address)
        messages.update(destination_id=id)
        for pk, kind, incident_id in list(messages.filter(state="waiting").values_list("id", "kind", "incident_id")):
            held = subscriptions if incident_id else ["any", "account"] if kind == "test" else ["any"]
            Message.objects.filter(id=pk).update(parts=[{"subscriptions": held, "incident_id": incident_id}])

    # Two routes with one URL could each have a thread for an incident. An open one is kept, and then the earliest.
    twins = RecipientState.objects.filter(incident=OuterRef("incident"), destination=OuterRef("destination"))
    RecipientState.objects.filter(Exists(twins.filter(open=True)), open=False).delete()
    RecipientState.objects.filter(Exists(twins.filter(id__lt=OuterRef("id")))).delete()
    # PostgreSQL alters no table that has checks pending, and an upgrade runs all its migrations in one transaction.
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("alerts", "0004_destinations"), ("outbox", "0003_pause")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
