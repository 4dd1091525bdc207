import threading

import pytest

from observe.common.celery import app
from observe.common.tasks import one_at_a_time


def test_a_task_that_is_running_is_not_joined_but_goes_round_again():
    started, release, rounds = threading.Event(), threading.Event(), []

    @one_at_a_time
    def task():
        rounds.append(threading.current_thread())
        started.set()
        release.wait()

    first = threading.Thread(target=task)
    first.start()
    started.wait()
    task()
    task()
    release.set()
    first.join()

    assert rounds == [first, first]


def test_a_task_that_raised_can_run_again():
    task = one_at_a_time(lambda: 1 / 0)

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            task()


def test_beat_names_only_tasks_that_exist():
    app.loader.import_default_modules()

    assert {entry["task"] for entry in app.conf.beat_schedule.values()} <= set(app.tasks)
