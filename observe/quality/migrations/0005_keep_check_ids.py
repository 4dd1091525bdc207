"""Gives each dbt target its own check where several shared one, and keeps what people entered with those checks.

The copy that ran on most days keeps the stored id. A failure goes to the copy that it was of, and an override to all.
The rebuild that follows derives the checks themselves.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from django.db import migrations
from django.db.migrations.state import StateApps
from django.db.models import Q

from lineage.core.ids import make_id
from lineage.core.names import DatasetName, schema_of
from lineage.events.producers.dbt_names import second_model
from lineage.events.producers.dbt_nodes import table_of
from lineage.events.producers.dbt_tests import generic_identity, singular_identity

Copies = Iterator[tuple[datetime, tuple[object, ...]]]  # Each is the time of a result, and its check's new identity.


def keep_ids(apps: StateApps, schema_editor: object) -> None:
    checks = apps.get_model("quality", "Check").objects.filter(tool="dbt")
    stored = set(checks.values_list("id", flat=True))
    for check in checks.filter(Q(kind="singular") | Q(name__contains="_ref_") | Q(name__contains="source_")):
        copies = _singular(apps, check) if check.kind == "singular" else _on_source(apps, check)
        _hand_over(apps, check.id, {at: make_id("check", *identity, 0) for at, identity in copies}, stored)


def name_targets(apps: StateApps, schema_editor: object) -> None:
    """With structured logs, a model's job now fails in one target. Its stored failures must say which."""
    jobs = apps.get_model("lineage", "Job").objects.filter(integration="dbt", name__regex=r"^(model|snapshot|seed)\.")
    failures = apps.get_model("incidents", "Failure").objects.filter(kind="job", subject__in=jobs.values("id"))
    runs = apps.get_model("lineage", "Run").objects.filter(step="", state="failed")
    for failure, job, at in list(failures.values_list("id", "subject", "traced_at")):
        outputs = runs.filter(job=job, at=at).values_list("outputs", flat=True).first() or []
        for name in _names(apps, set(outputs)).values():
            failures.filter(id=failure).update(partition=schema_of(name))


def _hand_over(apps: StateApps, old: int, copy_at: dict[datetime, int], stored: set[int]) -> None:
    days: dict[int, set[date]] = defaultdict(set)
    for at, key in sorted(copy_at.items()):
        days[key].add(at.date())
    heir = max(days, key=lambda key: len(days[key]), default=old)
    ids = {key: key for key in days}
    if heir != old and heir not in stored:
        ids[heir] = old
        kept = apps.get_model("quality", "KeptCheckId").objects
        kept.get_or_create(id=heir, defaults={"check_id": old})
        # A result that still has the old identity must not be taken for one of the check that now has its id.
        kept.get_or_create(id=old, defaults={"check_id": make_id(old)})

    overrides = apps.get_model("quality", "Override").objects
    for decision in overrides.filter(id=old).values("severity", "retired", "changed_by", "changed_at"):
        for key in ids.values():
            overrides.get_or_create(id=key, defaults=decision)
    failures = apps.get_model("incidents", "Failure").objects
    for failure, at in list(failures.filter(subject=old).values_list("id", "traced_at")):
        if at in copy_at:
            failures.filter(id=failure).update(subject=ids[copy_at[at]])


def _results(apps: StateApps, check: Any) -> list[Any]:
    results = apps.get_model("quality", "Result").objects.filter(quality_check=check.id)
    columns = ("at", "run__parent_id", "run__inputs", "run__job__namespace", "run__job__name")
    return list(results.values_list(*columns))


def _names(apps: StateApps, ids: set[int]) -> dict[int, DatasetName]:
    rows = apps.get_model("lineage", "Name").objects.filter(id__in=ids).values_list("id", "namespace", "name")
    return {key: DatasetName(namespace, name) for key, namespace, name in rows}


def _runs(apps: StateApps, jobs: Any, *columns: str) -> Any:
    runs = apps.get_model("lineage", "Run").objects.filter(job__in=jobs, step="", parent_id__isnull=False)
    return runs.values_list("parent_id", *columns)


def _singular(apps: StateApps, check: Any) -> Copies:
    """The stored result may be from a run that lists only one table. The test's own run lists them all."""
    jobs = apps.get_model("lineage", "Job").objects.filter(name__startswith="test.", name__endswith=f".{check.name}")
    own_inputs = dict(_runs(apps, jobs, "inputs"))
    links = apps.get_model("quality", "CheckTable").objects.filter(quality_check=check.id)
    names = _names(apps, set(links.values_list("name_id", flat=True)))
    for at, parent, inputs, job_namespace, _ in _results(apps, check):
        tables = [names[key] for key in own_inputs.get(parent, inputs) if key in names]
        yield at, singular_identity(check.name, job_namespace, tables)


def _on_source(apps: StateApps, check: Any) -> Copies:
    """A test that reads a model and was reported on a source now belongs to that model."""
    if not (models := second_model(check.name, check.kind, None)):
        return
    links = apps.get_model("quality", "CheckTable").objects.filter(quality_check=check.id)
    own = set(links.values_list("name_id", flat=True))
    results = _results(apps, check)
    # Structured logs report only a test that is defined on the source there, and its own run lists the model too.
    is_defined_on_source = f"source_{check.kind}_" in check.name
    names = _names(apps, {key for _, _, inputs, _, _ in results for key in inputs})
    found = {}
    for model in reversed(models):
        jobs = apps.get_model("lineage", "Job").objects.filter(name__contains=f".{model}.")
        for parent, inputs, outputs in _runs(apps, jobs.exclude(name__contains=".source."), "inputs", "outputs"):
            found[parent] = (outputs or inputs)[:1]
    names |= _names(apps, {key for keys in found.values() for key in keys})
    for at, parent, inputs, _, job in results:
        beside = [key for key in inputs if key not in own and key in names and table_of(names[key]) in models]
        for key in (found.get(parent, []) if ".source." in job else beside if is_defined_on_source else [])[:1]:
            yield at, generic_identity(check.name, [names[key].id])


class Migration(migrations.Migration):
    dependencies = [("quality", "0004_targets"), ("incidents", "0003_anomalies"), ("lineage", "0004_producers")]

    operations = [
        migrations.RunPython(keep_ids, migrations.RunPython.noop),
        migrations.RunPython(name_targets, migrations.RunPython.noop),
    ]
