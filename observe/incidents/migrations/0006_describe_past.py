"""Works out how each stored incident ended, so that only one that recovered goes on saying so."""

import re
from datetime import datetime, timedelta
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F, Q

SAME_ACTION = timedelta(seconds=1)
MUTED = re.compile(r"Muted until (\d{4}-\d\d-\d\d \d\d:\d\d) UTC\.")


def describe_failures(apps: Apps) -> None:
    """A retired check was recorded as recovering at its last result, which was a failure."""
    failures, overrides = apps.get_model("incidents", "Failure").objects, apps.get_model("quality", "Override").objects
    by_person = dict(overrides.filter(retired=True).values_list("id", "retired_by"))
    retired = apps.get_model("quality", "Check").objects.filter(status="retired", id__in=failures.values("subject"))
    for key, checked_at, dropped in retired.values_list("id", "checked_at", "dataset__dropped"):
        ending = "retired" if key in by_person else "dropped" if dropped else "quiet"
        own = failures.filter(subject=key, ended_at=F("last_at"), last_at=checked_at)
        own.update(ending=ending, ended_by=by_person.get(key, ""))
    for key, by in apps.get_model("monitors", "Feedback").objects.values_list("id", "given_by"):
        failures.filter(anomaly_id=key).update(ended_by=by)


def describe_incident(incident: Any) -> None:
    members = list(incident.failures.order_by(F("ended_at").asc(nulls_last=True), "started_at", "id"))
    latest = {(one.subject, one.partition): one for one in members}
    others = [
        one for one in members if latest[one.subject, one.partition] is one and one.ending not in ("", "recovered")
    ]
    closing = incident.entries.filter(kind="closed").order_by("at").last()
    if not members:
        incident.ending = "withdrawn"
    elif members[-1].ended_at is None or (closing and abs(closing.at - incident.resolved_at) < SAME_ACTION):
        incident.ending, incident.ended_by = "by_hand", closing.author if closing else ""
    elif others:
        incident.ending, incident.ended_by = others[-1].ending, others[-1].ended_by
    else:
        incident.ending = "recovered"
    incident.save(update_fields=["ending", "ended_by"])
    for failure in others:
        lines = incident.entries.filter(at=failure.ended_at, kind="recovered")
        wrong = lines.filter(text__startswith=f"`{failure.name}` recovered")
        wrong.update(kind="ended", text=f"`{failure.name}` ended without a recovery.")
        lines.filter(text__startswith=f"The `{failure.name}` anomaly").update(kind="ended")
        later = incident.entries.filter(at__gte=failure.ended_at, kind="resolved")
        later.update(kind="closed", text="Closed, with no sign that the data is good again.")


def describe_past(apps: Apps, schema_editor: object) -> None:
    entries = apps.get_model("incidents", "TimelineEntry").objects
    entries.filter(~Q(author=""), kind="resolved").update(
        kind="closed", text="Closed by hand, before everything in it had recovered."
    )
    for entry in list(entries.filter(kind="muted")):
        if found := MUTED.fullmatch(entry.text):
            until = datetime.fromisoformat(f"{found[1]}Z")
            entries.filter(id=entry.id).update(text=f"Muted until {until.day} {until:%b %Y, %H:%M} UTC.")
    describe_failures(apps)
    for incident in apps.get_model("incidents", "Incident").objects.filter(state="resolved").only("resolved_at"):
        describe_incident(incident)


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0005_endings"),
        ("quality", "0008_name_deciders"),
        ("slas", "0005_describe_past"),
    ]

    operations = [migrations.RunPython(describe_past, migrations.RunPython.noop)]
