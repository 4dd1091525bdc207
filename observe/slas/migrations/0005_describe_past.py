"""Gives stored periods and misses their kind and their ending, and moves the times in stored sentences into UTC."""

import json
import re
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.apps.registry import Apps
from django.db import migrations

STAMP = re.compile(r"\b(\d{1,2} [A-Z][a-z]{2} \d{4}, \d\d:\d\d) ([A-Za-z]+|[+-]\d+)")
SAME_SAVE = timedelta(seconds=1)  # A save ended the miss, and then restarted the SLA within this time.
DAILY = ("freshness", "quality")


def in_utc(value: Any, zone: ZoneInfo) -> Any:
    def moved(found: re.Match[str]) -> str:
        try:
            local = datetime.strptime(found[1], "%d %b %Y, %H:%M").replace(tzinfo=zone)
            moment = next(one for one in (local, local.replace(fold=1)) if one.tzname() == found[2]).astimezone(UTC)
        except (ValueError, OverflowError, StopIteration):  # It is no time of this zone, and still names its own.
            return found[0]
        return f"{moment.day} {moment:%b %Y, %H:%M} UTC"

    return json.loads(STAMP.sub(moved, json.dumps(value)))


def kind_of(period: Any, sla: Any) -> str:
    """A period from before the present terms shows its kind by its shape."""
    if period.run_id:
        return "duration"
    is_day = not period.delivered_at and period.at.astimezone(ZoneInfo(sla.zone)).time() == time()
    if sla.kind in DAILY:  # Its days may have begun in another zone, but a deadline that was met has a delivery.
        return str(sla.kind) if is_day or (period.met and not period.delivered_at) else "deadline"
    # A deadline that was met has a delivery. One that was missed at midnight cannot be told from a day.
    return "freshness" if is_day and (period.met or sla.kind == "duration") else "deadline"


def describe_past(apps: Apps, schema_editor: object) -> None:
    failures, incidents = (apps.get_model("incidents", name).objects for name in ("Failure", "Incident"))
    for sla in apps.get_model("slas", "Sla").objects.all():
        zone, periods, misses = ZoneInfo(sla.zone), list(sla.periods.order_by("at")), list(sla.misses.all())
        for period in periods:
            period.kind = kind_of(period, sla)
        sla.periods.bulk_update(periods, ["kind"], 500)
        own = failures.filter(kind="sla", subject=sla.id)
        for miss in misses:
            miss.kind, miss.reason = sla.kind, in_utc(miss.reason, zone)
            if miss.ended_at and sla.since - SAME_SAVE < miss.ended_at <= sla.since:
                miss.ending = "paused" if sla.paused else "edited"
                own.filter(ended_at=miss.ended_at).update(ending=miss.ending)
        sla.misses.bulk_update(misses, ["kind", "reason", "ending"], 500)
        sla.recent = "".join("m" if period.met else "x" for period in periods if period.kind == sla.kind)[-100:]
        sla.reason, sla.outlook = in_utc(sla.reason, zone), in_utc(sla.outlook, zone)
        sla.save(update_fields=["recent", "reason", "outlook"])
        for row in [*own, *incidents.filter(id__in=own.values("incident"))]:
            row.answer = in_utc(row.answer, zone)
            for origin in row.answer.get("candidates", [row.answer]) if row.answer else ():
                if origin["cause"] == "stale" and origin.get("job") and " did not end within " in origin["summary"]:
                    origin["overran"] = True
                    if "no new data in " in getattr(row, "title", ""):
                        row.title = f"{row.title.partition('no new data in ')[0]}a slow run of {origin['job']['name']}"
            row.save()


class Migration(migrations.Migration):
    dependencies = [("slas", "0004_endings"), ("incidents", "0005_endings")]

    operations = [migrations.RunPython(describe_past, migrations.RunPython.noop)]
