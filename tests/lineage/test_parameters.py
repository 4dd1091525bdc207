import pytest

from lineage.sql.parameters import Parameters
from tests.support.events import at

SQL = "SELECT a * {factor} AS a, '{label}' AS batch FROM t WHERE id > {mark} AND kind IN ({kinds})"


def run(day, factor=2, sql=SQL):
    kinds = ", ".join(map(str, range(day + 1)))
    return sql.format(factor=factor, label=f"b{day * 7}x", mark=5000 + 17 * day, kinds=kinds)


def last_edit(*texts):
    return Parameters([(at(day=day), text) for day, text in enumerate(texts)]).diff(*texts[-2:])


def changed_lines(diff):
    return [line for line in diff.splitlines()[2:] if line[0] in "+-"]


def test_a_literal_that_differs_on_most_runs_is_no_edit():
    assert last_edit(*map(run, range(4))) is None


def test_an_edit_beside_parameters_shows_alone():
    diff = last_edit(*map(run, range(4)), run(4, factor=100))
    assert changed_lines(diff) == [f"-{run(4)}", f"+{run(4, factor=100)}"]


def test_a_parameter_is_recognised_after_an_edit_elsewhere():
    texts = [*map(run, range(4)), run(4, sql=SQL.replace("SELECT", "SELECT 1 AS one,"))]
    parameters = Parameters([(at(day=day), text) for day, text in enumerate(texts)])
    assert parameters.code(texts[-1]).replace(" 1 AS one,", "") == parameters.code(texts[0])


@pytest.mark.parametrize("factors", [(2, 100), (2, 100, 2), (2, 2, 2, 2, 100, 2), (2, 2, 2, 2, 3, 3, 4)])
def test_an_edit_or_its_reversal_is_no_parameter(factors):
    assert last_edit(*(f"SELECT a * {factor} FROM t" for factor in factors))


def test_a_fixed_date_is_code_beside_a_templated_one():
    def dated(day, since="2020-01-01"):
        return f"SELECT a FROM t_{at(day=day):%Y%m%d} WHERE born >= '{since}' AND day = '{at(day=day).date()}'"

    assert last_edit(*map(dated, range(2))) is None
    assert last_edit(*map(dated, range(4))) is None
    assert last_edit(*map(dated, range(4)), dated(4, "2026-01-01"))


def test_quotes_in_comments_and_names_are_no_literals():
    texts = [f"-- it's\nSELECT \"a'1\", x{day} FROM t /* 'a */ WHERE id > {day}" for day in (1, 1, 1, 2)]
    assert last_edit(*texts)
    assert Parameters([]).code(texts[0]) == texts[0]


@pytest.mark.parametrize(
    ("dates", "is_edit"),
    [
        (["2024-01-01", "2024-01-01", "2024-04-01"], True),
        (["2024-01-01", "2024-01-01", "2024-01-02"], False),  # A backfill tried one day twice.
        (["2026-09-01", "2026-09-01", "2026-03-01"], False),  # A run for today came twice, and then a backfill.
    ],
)
def test_a_date_that_ignores_the_clock_is_code_within_minutes(dates, is_edit):
    texts = [f"SELECT a FROM t WHERE day >= '{one}'" for one in dates]
    assert bool(Parameters([(at(minute), text) for minute, text in enumerate(texts)]).diff(*texts[-2:])) == is_edit
