"""Editing a maintenance window in its form, as a browser sends it."""

import pytest

from observe.operations.apply.sections import apply
from observe.pipeline.changes.maintenance import end_now
from observe.scope.maintenance.models import Window
from observe.scope.maintenance.times import open_until
from tests.support.events import at

ONCE = {"name": "move", "datasets": "orders", "start": at(0).isoformat(), "duration": "3h"}


@pytest.fixture
def editor(world, sign_in):
    world.apply(maintenance=ONCE)
    world.jump(at(30.5))
    return sign_in("editor")


def shown(reply):
    return {field.html_name: field.value() for field in reply.context["form"] if field.value()}


def opened(editor):
    return shown(editor.get(f"/maintenance/{Window.objects.get().id}/"))


def save(editor, typed):
    return editor.post(f"/maintenance/{Window.objects.get().id}/", typed, follow=True)


def test_a_form_from_before_the_end_does_not_reopen_the_window(editor):
    typed = opened(editor) | {"description": "Done early"}
    end_now(Window.objects.get().id)
    refused = save(editor, typed | {"datasets": ""})
    for again in (shown(refused) | {"datasets": "orders"}, typed):
        assert "It is over" in save(editor, again).text
        assert Window.objects.values_list("description", "ends_at").get() == ("Done early", at(30.5))


@pytest.mark.parametrize("change", [{"end": "2026-09-01T04:00"}, {"duration": "4h"}])
def test_new_times_for_a_window_that_was_ended_meanwhile_need_a_second_save(editor, change):
    typed = opened(editor) | change
    end_now(Window.objects.get().id)
    refused = save(editor, typed)
    assert "while this form was open" in refused.text
    assert Window.objects.get().ends_at == at(30.5)
    save(editor, shown(refused))
    assert Window.objects.get().ends_at == at(240)


def test_a_new_duration_replaces_the_end_unless_both_were_typed(editor):
    save(editor, opened(editor) | {"duration": "5h"})
    assert Window.objects.get().ends_at == at(300)
    assert "exactly one of" in save(editor, opened(editor) | {"duration": "1h", "end": "2026-09-01T09:00"}).text


def test_a_window_is_made_to_repeat_and_to_happen_once_again(editor):
    save(editor, opened(editor) | {"schedule": "06:00", "duration": "1h"})
    assert open_until(Window.objects.get(), at(370, 5)) == at(420, 5)
    save(editor, opened(editor) | {"end": "2026-09-20T00:00"})
    save(editor, opened(editor) | {"duration": "2h"})
    assert Window.objects.get().ends_at == at(0, 19)
    save(editor, opened(editor) | {"schedule": "", "end": "2026-09-01T08:00"})
    assert Window.objects.values_list("cron", "ends_at").get() == ("", at(480))


def test_a_schedule_that_never_opens_is_refused(db):
    (error,) = apply({"maintenance": ONCE | {"schedule": "06:00", "end": at(180).isoformat()}}).errors
    assert "would never open" in str(error)
