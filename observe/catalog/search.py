"""Finds datasets, columns, jobs, checks and exposures by parts of their names. What is hidden is left out."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from django.db.models import Case, Func, Model, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Concat, Length, Replace

from lineage.store.models import Dataset, Job, Name
from observe.catalog.exposures import queries as exposure_queries
from observe.catalog.exposures.queries import Exposure
from observe.incidents.queries import datasets_with_status
from observe.quality.models import Check, CheckTable
from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import in_environment, with_environment
from observe.scope.hiding.queries import visible

M = TypeVar("M", bound=Model)
MOST_WORDS = 8
QUOTES = str.maketrans("", "", '"`')
WORD_BREAKS = "._"  # In the name of a column, these match a space.


class ColumnHit(NamedTuple):
    dataset: Dataset
    name: str


def unquoted(words: str) -> str:
    """Drops the quotes round a name that was pasted from SQL."""
    return words.translate(QUOTES)


def each_word(words: str, match: Callable[[str], Q]) -> Q:
    return Q(*map(match, words.split()[:MOST_WORDS]))


def has_word(word: str, *fields: str) -> Q:
    """Matches the rows that have the word in any of the fields, with or without its quotes."""
    forms = {word, unquoted(word) or word}
    if not word.isascii():  # SQLite ignores the case of ASCII letters only.
        forms |= {form for one in forms for form in (one.lower(), one.upper(), one.capitalize())}
    return Q(*((f"{field}__icontains", form) for field in fields for form in sorted(forms)), _connector=Q.OR)


def containing(words: str, *fields: str) -> Q:
    """Matches the rows that have each of the words in at least one of the fields."""
    return each_word(words, lambda word: has_word(word, *fields))


def _closest(words: str) -> tuple[Case, Length, str]:
    """Orders first the names whose last part is exactly these words, and then the shortest names."""
    whole = Q(name__iexact=words) | Q(name__iendswith=f".{words}") | Q(name__iendswith=f"/{words}")
    return Case(When(whole, then=0), default=1), Length("name"), "id"


def named_datasets(words: str) -> Q:
    """Matches datasets by any of their names, owners or tags."""
    others = Name.objects.filter(containing(words, "name")).values("dataset")
    return Q(id__in=others) | containing(words, "name", "owners", "tags")


def named_checks(words: str) -> Q:
    """Matches checks by their names, labels, columns and tables, as in "orders not_null" or "orders.id.not_null"."""

    def match(word: str) -> Q:
        on_tables = CheckTable.objects.filter(dataset__in=Dataset.objects.filter(has_word(word, "name")))
        return has_word(word, "name", "label", "column") | Q(id__in=on_tables.values("quality_check"))

    return each_word(words.replace(".", " ").strip() or words, match)


def _within(rows: QuerySet[M], environment: str) -> QuerySet[M]:
    return with_environment(in_environment(rows, environment))


def datasets(words: str, limit: int, environment: str) -> list[Dataset]:
    if not words:
        return []
    rows = _within(visible(datasets_with_status()), environment).filter(named_datasets(words))
    return list(rows.order_by(*_closest(words))[:limit])


def exposure_ids(words: str) -> set[int]:
    """Finds exposures by their names and owners."""
    return set(exposure_queries.matching(containing(words, "name", "owners")))


def exposures(words: str, limit: int, environment: str) -> list[Exposure]:
    if not words or environment not in ("", PRODUCTION):
        return []
    return sorted(exposure_queries.load(exposure_ids(words)), key=lambda each: len(each.name))[:limit]


def jobs(words: str, limit: int, environment: str) -> list[Job]:
    rows = _within(visible(Job.objects.filter(containing(words, "name", "label"))), environment)
    return list(rows.order_by(*_closest(words))[:limit]) if words else []


def checks(words: str, limit: int, environment: str) -> list[Check]:
    if not words:
        return []
    # Checks that have all the words in their own names come before checks that match through their tables.
    order = Case(When(containing(words, "name", "label", "column"), then=0), default=1), *_closest(words)
    found = in_environment(Check.objects.filter(named_checks(words)), environment).order_by(*order).values("id")
    return list(with_environment(Check.objects.filter(id__in=found[:limit])).select_related("dataset").order_by(*order))


def columns(words: str, limit: int, environment: str) -> list[ColumnHit]:
    """Finds columns by "amount", "orders.amount" or "orders amount".

    A column's own name may have dots or spaces, so each dot and space is tried as the end of the table's name.
    """
    parts = re.findall(r"[^\s.]+", unquoted(words).lower())[-MOST_WORDS:]
    readings = [(parts[:index], _spaced(" ".join(parts[index:]))) for index in range(len(parts))]
    if not readings:
        return []
    lines: Func = Concat(Value("\n"), "column_names", Value("\n"), output_field=TextField())
    for mark in WORD_BREAKS:
        lines = Replace(lines, Value(mark), Value(" "), output_field=TextField())
    exact, partial = (
        Q(
            *(containing(" ".join(table), "name") & Q(lines__contains=form.format(name)) for table, name in readings),
            _connector=Q.OR,
        )
        for form in ("\n{}\n", "{}")
    )
    # This cheap filter is implied by `partial`, and spares most rows the work of building `lines`.
    last_word = parts[-1].rpartition("_")[2]
    tables = _within(visible(Dataset.objects.filter(column_names__contains=last_word)), environment)
    rows = tables.alias(lines=lines).filter(partial)
    hits = [
        ColumnHit(dataset, field["name"])
        for dataset in rows.order_by(Case(When(exact, then=0), default=1), "-reader_count", "id")[:limit]
        for field in dataset.columns
        if any(
            name in _spaced(field["name"]) and all(word in dataset.name.lower() for word in table)
            for table, name in readings
        )
    ]
    return sorted(hits, key=lambda hit: len(hit.name))[:limit]


def everything(words: str, limit: int, environment: str) -> dict[str, list[Any]]:
    """Gives up to `limit` matches of each kind, under the name of the function that finds that kind."""
    return {find.__name__: find(words, limit, environment) for find in (datasets, columns, jobs, checks, exposures)}


def _spaced(name: str) -> str:
    return re.sub(f"[{WORD_BREAKS}]", " ", name.lower())
