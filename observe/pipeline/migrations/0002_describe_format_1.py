"""Fills in the state of a database from the first release, which recorded neither its version nor its prunes."""

from datetime import UTC, datetime, time, timedelta
from typing import Any

from django.db import migrations
from django.db.models import Count, Exists, Max, Min, OuterRef, Q
from django.utils import timezone


def describe(apps: Any, schema_editor: Any) -> None:
    events = apps.get_model("lineage", "Event").objects.aggregate(count=Count("id"), last=Max("id"))
    if not events["count"]:
        return
    # A prune leaves gaps among the ids. So can a repeated event, and then only the first day is taken as pruned.
    has_gaps = events["count"] < events["last"]
    rebuilding = apps.get_model("lineage", "LogCount").objects.filter(name="rebuild").exists()
    apps.get_model("pipeline", "HistoryState").objects.create(
        id=1, derivation_version=1, pruned_before=estimate_cutoff(apps) if has_gaps and not rebuilding else None
    )


def estimate_cutoff(apps: Any) -> datetime | None:
    """A prune deletes the counts of the days before its cutoff, and can leave a failure without its first result."""
    results, runs = apps.get_model("quality", "Result").objects, apps.get_model("lineage", "Run").objects
    first_day = apps.get_model("quality", "TableDay").objects.aggregate(day=Min("day"))["day"]
    counted_from = datetime.combine(first_day, time(), UTC) if first_day else results.aggregate(at=Max("at"))["at"]
    orphans = apps.get_model("incidents", "Failure").objects.filter(
        ~Exists(results.filter(quality_check=OuterRef("subject"), at=OuterRef("started_at"))),
        ~Exists(runs.filter(job=OuterRef("subject"), at=OuterRef("started_at"), step="")),
        ~Q(kind="sla"),
    )
    signs = [at for at in (counted_from, orphans.aggregate(at=Max("ended_at"))["at"]) if at]
    # A prune keeps at least one day.
    return min(max(signs) + timedelta(seconds=1), timezone.now() - timedelta(days=1)) if signs else None


class Migration(migrations.Migration):
    dependencies = [
        ("pipeline", "0001_initial"),
        ("lineage", "0002_plain_names"),
        ("quality", "0001_initial"),
        ("incidents", "0001_initial"),
    ]

    operations = [migrations.RunPython(describe, migrations.RunPython.noop)]
