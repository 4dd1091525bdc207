"""Asks in one statement which of many kinds of work have any rows waiting."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from django.db import connection
from django.db.models import QuerySet

from lineage.store.work import isolate

K = TypeVar("K", bound=Hashable)
# A condition selects the rows that can be worked on now, in one or more tables. It runs no statement itself.
# Order each query by the index that serves it. PostgreSQL may otherwise expect an early match, and scan the table.
Condition = Callable[[], QuerySet[Any] | Sequence[QuerySet[Any]]]

logger = logging.getLogger(__name__)


def having_work(conditions: Mapping[K, Condition]) -> list[K]:
    """Returns the keys whose condition selects a row. A condition that raises counts as met, and stops no other."""
    found: list[K] = []

    def ask(keys: list[K]) -> None:
        tests = [_as_test(conditions[key]) for key in keys]
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(sql for sql, _ in tests)}", [one for _, own in tests for one in own])
            found.extend(key for key, is_met in zip(keys, cursor.fetchone(), strict=True) if is_met)

    def assume_met(key: K, error: Exception) -> None:
        logger.error("Could not tell whether %s has work, so it is started anyway", key, exc_info=error)
        found.append(key)

    isolate(list(conditions), ask, assume_met)
    return found


def _as_test(condition: Condition) -> tuple[str, list[Any]]:
    """Gives SQL and its parameters. It does not use EXISTS, which would discard the order."""
    selected = condition()
    queries = [
        rows.values("pk")[:1].query.sql_with_params()
        for rows in ([selected] if isinstance(selected, QuerySet) else selected)
    ]
    return " OR ".join(f"({sql}) IS NOT NULL" for sql, _ in queries), [one for _, own in queries for one in own]
