"""Each index of a mapped task runs its own SQL, which is no edit of another index's."""

import pytest

from tests.support.chain import MART, SOURCE, check, load, not_null
from tests.support.derived import open_incidents
from tests.support.events import at, event, job_type, send

pytestmark = pytest.mark.django_db

TOTALS = ["nullif(amount, 0)", "amount"]


def tasks(day, totals=TOTALS, failing=None):
    return [
        event(
            "dag.fill",
            at(10 + index, day),
            "FAIL" if index == failing else "COMPLETE",
            [SOURCE],
            [MART],
            sql=f"INSERT INTO c.mart (id, total) SELECT id, {total} FROM a.source",
            job_facets=job_type("AIRFLOW", "TASK"),
            airflow={"taskInstance": {"map_index": index, "try_number": 1}},
        )
        for index, total in enumerate(totals)
    ]


@pytest.mark.parametrize(
    ("totals", "cause"),
    [(TOTALS, "bad_data"), (TOTALS[::-1], "bad_data"), ([TOTALS[0], "nullif(amount, 1)"], "code_change")],
)
def test_a_write_is_compared_with_the_same_index(totals, cause):
    send(load(0), *tasks(0), check(MART, 0, not_null()))
    send(load(1), *tasks(1, totals), check(MART, 1, not_null(success=False)))
    assert [one.origin.cause for one in open_incidents()] == [cause]


@pytest.mark.parametrize(("totals", "cause"), [(TOTALS, "job_failure"), ([TOTALS[0], "amont"], "code_change")])
def test_a_failed_index_is_compared_with_the_same_index(totals, cause):
    send(*tasks(0), *tasks(1, totals, failing=1))
    assert [one.origin.cause for one in open_incidents()] == [cause]
