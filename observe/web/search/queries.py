"""Finds datasets, columns, jobs and checks by parts of their names."""

from typing import NamedTuple, TypeVar

from django.db.models import Case, Model, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Concat, Length

from lineage.store.models import Dataset, Job, Name
from observe.environments.queries import in_environment, with_environment
from observe.incidents.queries import datasets_with_status
from observe.quality.models import Check

M = TypeVar("M", bound=Model)


class ColumnHit(NamedTuple):
    dataset: Dataset
    name: str


def containing(words: str, *fields: str) -> Q:
    """Matches the rows that have each of the words in at least one of the fields."""
    each = (Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR) for word in words.split()[:8])
    return Q(*each)


def _closest(words: str) -> tuple[Case, Length, str]:
    """Orders first the names whose last part is exactly these words, and then the shortest names."""
    whole = Q(name__iexact=words) | Q(name__iendswith=f".{words}") | Q(name__iendswith=f"/{words}")
    return Case(When(whole, then=0), default=1), Length("name"), "id"


def named_datasets(words: str) -> Q:
    """Matches datasets by any of their names, owners or tags."""
    others = Name.objects.filter(containing(words, "name")).values("dataset")
    return Q(id__in=others) | containing(words, "name", "owners", "tags")


def _within(rows: QuerySet[M], environment: str) -> QuerySet[M]:
    return with_environment(in_environment(rows, environment))


def datasets(words: str, limit: int, environment: str) -> list[Dataset]:
    if not words:
        return []
    return list(
        _within(datasets_with_status(), environment).filter(named_datasets(words)).order_by(*_closest(words))[:limit]
    )


def jobs(words: str, limit: int, environment: str) -> list[Job]:
    rows = _within(Job.objects.filter(containing(words, "name")), environment)
    return list(rows.order_by(*_closest(words))[:limit]) if words else []


def checks(words: str, limit: int, environment: str) -> list[Check]:
    if not words:
        return []
    named = in_environment(Check.objects.filter(containing(words, "name", "column")), environment)
    found = named.order_by(Length("name"), "id").values("id")
    rows = with_environment(Check.objects.filter(id__in=found[:limit])).select_related("dataset")
    return list(rows.order_by(*_closest(words)))


def columns(words: str, limit: int, environment: str) -> list[ColumnHit]:
    """Finds columns by "amount", "orders.amount" or "orders amount". The last word is part of the column's name."""
    *table, column = words.lower().replace(".", " ").split() or [""]
    if not column:
        return []
    rows = Dataset.objects.filter(containing(" ".join(table), "name"), column_names__contains=column)
    lines = Concat(Value("\n"), "column_names", Value("\n"), output_field=TextField())
    exact_first = Case(When(lines__contains=f"\n{column}\n", then=0), default=1)
    hits = [
        ColumnHit(dataset, field["name"])
        for dataset in _within(rows, environment)
        .alias(lines=lines)
        .order_by(exact_first, "-reader_count", "id")[:limit]
        for field in dataset.columns
        if column in field["name"].lower()
    ]
    return sorted(hits, key=lambda hit: len(hit.name))[:limit]
