"""Stores changes to maintenance windows, and has monitors judge the values inside a changed window again."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.pairs import earliest
from lineage.store.bulk import lock
from lineage.store.refresh_queue import defer_refresh
from observe.common.fields import refuse_taken_name
from observe.incidents.outbox.notices import review_holds
from observe.monitors.models import Monitor
from observe.scope.maintenance.coverage import covering
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import next_occurrence

LOCK = make_id("lock", "maintenance")


@transaction.atomic
def save_window(wanted: dict[str, Any], id: int | None, by: str) -> tuple[Window, bool]:
    """Creates a window, or updates the window with that id. Also returns whether anything changed."""
    lock([LOCK])
    refuse_taken_name(Window, "maintenance window", wanted["name"], id)
    window = Window.objects.filter(id=id or 0).first() or Window(created_by=by, starts_at=timezone.now())
    values: dict[str, Any] = wanted | {"starts_at": wanted["starts_at"] or window.starts_at}
    products = values.pop("products")
    changed = {key for key, value in values.items() if getattr(window, key) != value}
    if window.id and set(window.products.all()) != set(products):
        changed.add("products")
    if changed:
        matters = bool(changed - {"name", "description"})
        covered = list(_past(window).items()) if window.id and matters else []
        vars(window).update(values)
        window.save()
        window.products.set(products)
        if matters:  # What it covered before the change is judged again, and so is what it covers now.
            defer_refresh(earliest([*covered, *_past(window).items()]))
        review_holds()
    return window, bool(changed)


@transaction.atomic
def end_now(id: int) -> bool:
    """Ends the occurrence that is under way, and returns whether there was one. A schedule goes on."""
    lock([LOCK])
    window, now = Window.objects.filter(id=id).first(), timezone.now()
    if not window or not (current := next_occurrence(window, now)) or current.start > now:
        return False
    # Occurrences can overlap, so every occurrence that has begun is ended.
    while window.cron and current and current.start <= now:
        window.skipped.append([current.start.isoformat(), now.isoformat()])
        current = next_occurrence(window, now)
    window.ends_at = window.ends_at if window.cron else now
    window.save()
    review_holds()
    return True


@transaction.atomic
def delete_window(window: Window) -> None:
    lock([LOCK])
    defer_refresh(_past(window))
    window.delete()
    review_holds()


def _past(window: Window) -> dict[int, datetime]:
    """Maps each covered dataset or job that was measured since the window's start to the time of that start."""
    subjects = set(Monitor.objects.filter(last_at__gte=window.starts_at).values_list("subject", flat=True))
    return dict.fromkeys(covering([window], subjects), window.starts_at)
