"""Stores a change to the environments, and applies it at once. No such change sends an alert."""

from django.db import transaction

from lineage.core.ids import make_id
from lineage.store.bulk import lock
from lineage.store.refresh_queue import revisit
from observe.alerts.environments import assign_incidents, now_in_production
from observe.alerts.models import Route
from observe.alerts.reports.models import Subscription
from observe.common.fields import refuse_taken_name
from observe.incidents.failures import retrace_involving
from observe.incidents.models import Incident
from observe.incidents.outbox.notices import review_holds
from observe.pipeline.assigning import assign_everything
from observe.pipeline.tasks import wake
from observe.scope.environments.models import PRODUCTION, Environment
from observe.scope.environments.queries import environment_names
from observe.scope.maintenance.models import Window

LOCK = make_id("lock", "environments")


@transaction.atomic
def save_environment(wanted: Environment, id: int | None = None) -> tuple[Environment, bool]:
    """Creates an environment, or updates the environment with that id. Also returns whether anything changed."""
    lock([LOCK])
    refuse_taken_name(Environment, "environment", wanted.name, id)
    if old := Environment.objects.filter(id=id or 0).first():
        if (old.name, old.datasets, old.jobs) == (wanted.name, wanted.datasets, wanted.jobs):
            return old, False
        _rename_where_named(old.name, wanted.name)
        # Production exists whether or not it has patterns, so links neither leave it nor move to it.
        wanted.former_names = [] if PRODUCTION in (old.name, wanted.name) else [*old.former_names, old.name]
    wanted.pk = old.id if old else None
    wanted.save()
    _take_over_links(wanted.name)
    _reassign()
    return wanted, True


@transaction.atomic
def delete_environment(environment: Environment) -> None:
    """Routes keep the deleted name, because a route that named no environment would get production's alerts."""
    lock([LOCK])
    environment.delete()
    _reassign()


def routes_naming(name: str) -> list[Route]:
    return [route for route in Route.objects.order_by("name") if name in route.environments]


def _take_over_links(name: str) -> None:
    """A name that is in use again no longer leads to the environment that once had it."""
    for other in Environment.objects.all():
        if name in other.former_names:
            other.former_names.remove(name)
            other.save(update_fields=["former_names"])


def _rename_where_named(old: str, new: str) -> None:
    if old == new or PRODUCTION in (old, new):  # Production exists whether or not it has patterns, so nothing moves.
        return
    naming: list[Route | Window] = [*Route.objects.all(), *Window.objects.all()]
    for each in naming:
        if old in each.environments:
            each.environments = list(dict.fromkeys(new if name == old else name for name in each.environments))
            each.save(update_fields=["environments"])
    Subscription.objects.filter(environment=old).update(environment=new)


def _reassign() -> None:
    # A weekly report on a deleted environment would say every week that nothing had broken.
    Subscription.objects.exclude(environment__in=["", PRODUCTION, *environment_names()]).delete()
    revisit(moved := assign_everything())
    retrace_involving(moved)  # What a trace may blame depends on the environments.
    assign_incidents(list(Incident.objects.values_list("id", flat=True)))
    now_in_production().delete()  # An incident that only this change moved into production is not alerted on.
    review_holds()
    transaction.on_commit(wake)
