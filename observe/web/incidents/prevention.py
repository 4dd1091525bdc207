"""The card of an incident that offers the check which would have caught it."""

from typing import Any

from django.http import HttpRequest

from observe.checks.prevention.exports import exports_of
from observe.checks.prevention.offers import offer_of
from observe.checks.wording import describe
from observe.incidents.models import Incident
from observe.web.check_rules import as_posted, connection_of
from observe.web.common.roles import signed_in


def prevention_card(request: HttpRequest, incident: Incident) -> dict[str, Any]:
    offer = offer_of(incident, with_values=signed_in(request).has_role("editor"))
    table_id = offer.dataset.id if offer else incident.dataset_id
    card: dict[str, Any] = {"offer": offer, "table_id": table_id, "can_add": bool(table_id and connection_of(table_id))}
    if offer:
        rule = offer.rule
        card |= {"words": describe(rule), "entry": as_posted(rule), "exports": exports_of(rule, offer.dataset)}
    return card
