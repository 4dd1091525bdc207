"""Finds datasets by name or by id."""

from typing import Any

from django.db.models import QuerySet

from lineage.core.names import name_id, namespace_id
from lineage.store.models import Dataset, Name


def find_dataset(namespace: str, name: str) -> Dataset | None:
    """By any spelling or alias."""
    return dataset_by_id(name_id(namespace, name))


def dataset_by_id(key: int) -> Dataset | None:
    """Also by an id that it had before a merge."""
    return Dataset.objects.filter(names__id=key).first()


def in_namespace(namespace: str) -> QuerySet[Name, Any]:
    """A subquery for the ids of the datasets that have a name in this namespace, however it is spelled."""
    return Name.objects.filter(namespace_id=namespace_id(namespace)).values("dataset")
