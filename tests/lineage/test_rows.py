"""mypy checks the code that uses a typed row. This checks each row against the model that it is read from."""

import pkgutil
from datetime import date, datetime
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints
from uuid import UUID

from django.db import models

import lineage
import observe
from lineage.store.bulk import ROW_MODELS

# A subclass comes before its base.
TYPES = {
    models.DateTimeField: datetime,
    models.DateField: date,
    models.BooleanField: bool,
    models.IntegerField: int,
    models.ForeignKey: int,
    models.TextField: str,
    models.CharField: str,
    models.UUIDField: UUID,
    models.BinaryField: bytes,
}


def test_each_row_has_the_types_of_its_columns():
    for package in (lineage, observe):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    wrong = []
    for row, model in ROW_MODELS.items():
        fields = {field.column: field for field in model._meta.concrete_fields}
        for name, hint in get_type_hints(row).items():
            field, allowed = fields[name], set(get_args(hint) if isinstance(hint, UnionType) else [hint])
            stored = next((kind for base, kind in TYPES.items() if isinstance(field, base)), None)
            is_right = stored is None or stored in allowed
            if hint is not Any and not (is_right and (NoneType in allowed or not field.null)):
                wrong.append(f"{row.__name__}.{name}")
    assert len(ROW_MODELS) > 30
    # The queries of these rows select only those in which the column is set.
    assert sorted(wrong) == ["PrunedFailureRow.pruned_before", "ReadingRow.day", "RetiredPartitionRow.retired_at"]
