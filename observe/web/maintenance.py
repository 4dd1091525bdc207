"""The pages that list and edit maintenance windows."""

from copy import copy
from datetime import datetime
from typing import Any

from cronsim import CronSim
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from observe.common.fields import DESCRIPTION, NAME
from observe.common.inputs import InputError
from observe.pipeline.changes import maintenance as changes
from observe.scope.maintenance.coverage import reach_of
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.specs import COVERS, TIMES, WINDOW_FIELDS, read_window, write_window
from observe.scope.maintenance.times import next_occurrence
from observe.scope.selector import KINDS, Pattern
from observe.web.common.forms import EntryForm, reporting
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for, role_required, signed_in


class WindowForm(EntryForm):
    declared = WINDOW_FIELDS
    groups = {"What the work is on": [NAME, DESCRIPTION, *COVERS], "When": TIMES}

    known_end = forms.CharField(required=False, widget=forms.HiddenInput)  # The stored end when the form was opened.

    @classmethod
    def initial_for(cls, window: Window) -> dict[str, Any]:
        entry = write_window(window)
        return entry | {"known_end": entry["end"].isoformat() if entry["end"] else ""}

    def spec(self, window: Window | None) -> dict[str, Any]:
        return read_window(self._over(window) if window else self.entry(), (), timezone.now())

    def _over(self, window: Window) -> dict[str, Any]:
        """Gives the entry for a stored window. Times that the form only showed give way to those that were typed."""
        entry, edited = self.entry(), self._edited_times()
        if "timezone" not in edited:
            # The form shows whole minutes and no offset, so a time that was left alone is kept as it is stored.
            stored = {"start": window.starts_at, "end": window.ends_at}
            entry |= {key: at and at.isoformat() for key, at in stored.items() if key not in edited}
        if entry["schedule"]:
            if not window.cron and "end" not in edited:
                entry["end"] = None  # The end of the one occurrence would end the whole schedule.
        elif entry["duration"] and "end" not in edited:
            entry["end"] = None
        elif entry["end"] and "duration" not in edited:
            entry["duration"] = None
        return entry

    def _edited_times(self) -> set[str]:
        """Lists the times that the person changed. Refuses them once if the window's end has moved meanwhile."""
        edited, stored = {field.key for field in TIMES} & set(self.changed_data), self.initial["known_end"]
        known = self.cleaned_data["known_end"]
        if known in ("", stored):
            return edited
        typed = self.cleaned_data["end"]
        edited = edited - {"end"} if typed and known.startswith(typed) else edited | {"end"}
        if edited:
            shown = {"known_end": stored} | ({} if "end" in edited else {"end": self.initial["end"]})
            self.data = copy(self.data)
            self.data.update(shown)  # type: ignore[attr-defined]
            raise InputError(
                (), "This window was ended or moved while this form was open. Save once more to give it these times."
            )
        return edited


def window_list(request: HttpRequest) -> HttpResponse:
    now = timezone.now()
    rows = [_describe(window, now) for window in Window.objects.order_by("-ends_at").prefetch_related("products")]
    rows.sort(key=lambda row: (not row["next"], row["next"].start if row["next"] else now))
    context = {"page": paginate(request, rows, 30), "open": sum(row["is_open"] for row in rows)}
    return render(request, "maintenance/list.html", context)


def _describe(window: Window, now: datetime) -> dict[str, Any]:
    following = next_occurrence(window, now)
    covers = [(kind.removesuffix("s"), Pattern(**each)) for kind in KINDS for each in getattr(window, kind)]
    return {
        "window": window,
        "next": following,
        "is_open": bool(following and following.start <= now),
        "repeats": window.cron and CronSim(window.cron, now).explain(),
        "covers": [
            *covers,
            *(("product", product.name) for product in window.products.all()),
            *(("environment", name) for name in window.environments),
        ],
    }


@role_required("editor")
def edit(request: HttpRequest, id: int | None = None) -> HttpResponse:
    form, window = WindowForm.editing(request, Window, id, "new-window", {"timezone": signed_in(request).time_zone})
    if form.is_valid():
        with reporting(form):
            saved, _ = changes.save_window(form.spec(window), id, str(request.user))
            if count := reach_of(saved):
                messages.success(request, f"{saved.name} is saved. Datasets and jobs that it covers: {count:,}.")
            else:
                messages.warning(request, f"{saved.name} is saved, but covers nothing yet. Check the spelling.")
            if not next_occurrence(saved, timezone.now()):
                messages.info(request, "It is over, so it holds no alerts.")
            return redirect("maintenance")
    return render(request, "maintenance/form.html", {"form": form, "window": window})


@action_for("editor")
def end(request: HttpRequest, id: int) -> HttpResponse:
    if changes.end_now(id):
        messages.success(request, "The window has ended. Whatever is still broken will alert within a minute.")
    else:
        messages.info(request, "That window is not open any more.")
    return redirect("maintenance")


@action_for("editor")
def delete(request: HttpRequest, id: int) -> HttpResponse:
    if window := Window.objects.filter(id=id).first():
        changes.delete_window(window)
    messages.success(request, "The window is deleted.")
    return redirect("maintenance")
