"""What pages, the API and alerts ask about environments. Every answer comes from stored assignments, in SQL."""

from typing import Any, NamedTuple, TypeVar, cast

from django.db.models import Case, Exists, Model, OuterRef, QuerySet, Subquery, TextField, Value, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, NullIf
from django.db.models.lookups import Exact

from lineage.core.pairs import grouped
from lineage.store.models import Dataset, Job
from observe.scope.environments.models import PRODUCT_OR_SUBJECT, PRODUCTION, Assignment, Environment
from observe.scope.products.models import Member

M = TypeVar("M", bound=Model)


def environment_names() -> list[str]:
    """Lists the environments other than production. Pages mention environments only if there are any."""
    return list(Environment.objects.exclude(name=PRODUCTION).order_by("name").values_list("name", flat=True))


def present_name(name: str) -> str:
    """Gives the name of the environment that was last called this. Any other name is returned as it is."""
    renamed = Environment.objects.values_list("name", "former_names")
    return next((present for present, former in renamed if name in former), name)


def with_environment(rows: QuerySet[M]) -> QuerySet[M]:
    """Adds `environment` to datasets, jobs, checks, monitors, anomalies, SLAs, incidents or their impact."""
    return cast("QuerySet[M]", rows.annotate(environment=_environment(rows.model)))


def in_environment(rows: QuerySet[M], name: str | None) -> QuerySet[M]:
    """Keeps the rows of one environment, or all of them if no name is given."""
    if not name:
        return rows
    if (key := _key(rows.model)) == PRODUCT_OR_SUBJECT:
        return rows.filter(Exact(_environment(rows.model), name))
    if name == PRODUCTION:
        return rows.filter(~Exists(Assignment.objects.filter(id=OuterRef(key))))
    return rows.filter(**{f"{key}__in": Assignment.objects.filter(environment=name).values("id")})


def environment_of(thing: Model) -> str:
    """Gives the environment of one row. This costs a query, unless the row came from `with_environment`."""
    if known := getattr(thing, "environment", None):
        return str(known)
    own: QuerySet[Any] = with_environment(type(thing)._default_manager.filter(pk=thing.pk))
    return str(own.values_list("environment", flat=True).first() or PRODUCTION)


def ids_by_environment(rows: QuerySet[Any]) -> dict[str, list[int]]:
    """Groups the ids of these rows, and keeps their order."""
    return grouped(with_environment(rows).values_list("environment", "pk"))


class Contents(NamedTuple):
    """What an environment holds now."""

    datasets: int
    jobs: int


def contents(name: str) -> Contents:
    return Contents(
        in_environment(Dataset.objects.all(), name).count(), in_environment(Job.objects.all(), name).count()
    )


def _key(model: type[Model]) -> str:
    """A model whose environment is stored under another id than its own names that field in `ENVIRONMENT_KEY`."""
    return str(getattr(model, "ENVIRONMENT_KEY", "id"))


def _environment(model: type[Model]) -> Combinable:
    return _sla_environment() if _key(model) == PRODUCT_OR_SUBJECT else _assigned(_key(model))


def _or_production(rows: QuerySet[Any]) -> Coalesce:
    """Gives the `environment` of the first of these rows, or production if there is none."""
    return Coalesce(Subquery(rows.values("environment")[:1]), Value(PRODUCTION), output_field=TextField())


def _assigned(field: str) -> Coalesce:
    return _or_production(Assignment.objects.filter(id=OuterRef(field)))


def _shared(rows: QuerySet[Any]) -> Coalesce:
    """Gives production if any of these rows is in production, and otherwise the first of their environments."""
    production_first = NullIf("environment", Value(PRODUCTION), output_field=TextField()).asc(nulls_first=True)
    return _or_production(with_environment(rows).order_by(production_first))


def _sla_environment() -> Case:
    members = Member.objects.filter(product=OuterRef("product"))
    return Case(When(product=None, then=_assigned("subject")), default=_shared(members))
