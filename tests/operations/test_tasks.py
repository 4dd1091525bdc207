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


def test_beat_asks_for_tasks_that_exist_and_keeps_the_queries_of_warehouses_in_their_own_queue():
    app.loader.import_default_modules()
    schedule = app.conf.beat_schedule

    assert {entry["task"] for entry in schedule.values()} <= set(app.tasks)
    assert schedule["measure"]["options"]["queue"] == "observe-warehouse"
    assert schedule["send-alerts"]["options"]["queue"] == "observe"
