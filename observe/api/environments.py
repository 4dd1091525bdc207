"""Routes for environments, and the `environment` parameter of lists."""

from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from observe.api.auth import admin
from observe.api.bodies import Reply, WithMatches, body_schema, entry_of
from observe.api.paging import KeyPagination
from observe.api.params import Id
from observe.api.shapes import IdText
from observe.common.fields import write_entry
from observe.common.inputs import read
from observe.pipeline.changes import environments as changes
from observe.scope.environments import queries
from observe.scope.environments.models import Environment
from observe.scope.environments.specs import ENVIRONMENT_FIELDS, known_environment, read_environment

M = TypeVar("M", bound=Model)

router = Router(tags=["Environments"])


class InEnvironment(Schema):
    """Gives a reply the environment of its row. A list must come from `filtered`, or each row costs a query."""

    environment: str

    @staticmethod
    def resolve_environment(row: Model) -> str:
        return queries.environment_of(row)


def named_environment(environment: str | None) -> str | None:
    """Reads the `environment` parameter. An unknown name is refused, because an empty list looks like good news."""
    return (
        None
        if environment is None
        else read(queries.present_name(environment.lower()), ("environment",), known_environment)
    )


def filtered(rows: QuerySet[M], environment: str | None) -> QuerySet[M]:
    return queries.with_environment(queries.in_environment(rows, named_environment(environment)))


class EnvironmentIn(body_schema(ENVIRONMENT_FIELDS)):  # type: ignore[misc]
    """Give at least one pattern. The patterns of the environment named production are exceptions to the others."""


class EnvironmentOut(WithMatches, EnvironmentIn):
    id: IdText
    dataset_count: int = Field(description="How many datasets it holds now.")
    job_count: int


def _environment(row: Environment) -> Reply:
    held = queries.contents(row.name)
    return write_entry(row, ENVIRONMENT_FIELDS) | {"id": row.id, "dataset_count": held.datasets, "job_count": held.jobs}


@router.get("environments", response=list[EnvironmentOut])
@paginate(KeyPagination, convert=_environment)
def environments(request: HttpRequest) -> QuerySet[Environment]:
    """Production always exists, but is listed only if it has patterns."""
    return Environment.objects.all()


@router.post("environments", response={201: EnvironmentOut}, auth=admin)
def create_environment(request: HttpRequest, body: EnvironmentIn) -> Reply:
    return _environment(changes.save_environment(read_environment(entry_of(body)), None)[0])


@router.put("environments/{id}", response=EnvironmentOut, auth=admin)
def update_environment(request: HttpRequest, id: Id, body: EnvironmentIn) -> Reply:
    old = get_object_or_404(Environment, id=id)
    return _environment(changes.save_environment(read_environment(entry_of(body)), old.id)[0])


@router.delete("environments/{id}", response={204: None}, auth=admin)
def delete_environment(request: HttpRequest, id: Id) -> None:
    changes.delete_environment(get_object_or_404(Environment, id=id))
