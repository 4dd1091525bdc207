"""Infers results from the error text of a check task that failed and sent none."""

import re

from lineage.events.facts import Definition, ResultFact, RunFact

BAD_DATA = re.compile(
    r"Test failed\.|Threshold Check: |The following tests have failed|"
    r"Great Expectations data validation failed|Validation with Great Expectations failed"
)
EXPECTATION = re.compile(r"^\s*- (expect_\w+|unexpected_rows_expectation)\s*$", re.MULTILINE)
FAILED_TEST = re.compile(r"(?:^Column: (.*)\n)?\tCheck: (.*),\n\tCheck Values: \{(.*)\}", re.MULTILINE)
TEST_VALUE = re.compile(r"'(\w{1,40})': (?:Decimal\()?'?([^,')]*)")
QUERY = re.compile(r"^(?:Query:\n|SQL: )(.*?)\nResults?:", re.MULTILINE | re.DOTALL)
VALUES = (
    re.compile(r"^Pass value:(?P<expected>.*)\n(?s:.*)\nResults:\n(?P<actual>.*)", re.MULTILINE),
    re.compile(r"^Result: (?P<actual>.*) is not within thresholds (?P<expected>.*)", re.MULTILINE),
    re.compile(r"^Results:\n(?P<actual>\(.*)(?P<expected>)", re.MULTILINE),
    re.compile(r"'(?P<actual>unsuccessful_expectations': \d+)(?P<expected>)"),
)
READ_LIMIT = 20_000  # This is in characters. The verdict of a longer text is in its first line.


def results_from_error(run: RunFact, task: str, operator: str, is_check: bool) -> list[ResultFact]:
    error = run.error[:READ_LIMIT]
    # Airflow 2.6 lists a table's checks with no verdicts and no error text, and only once they have run.
    bad_data = bool(BAD_DATA.match(error)) or (bool(run.results) and not error)
    if not (is_check or bad_data):
        return []
    tool = "great_expectations" if operator.startswith(("GX", "Great")) or "Great Expectations" in error else "airflow"

    def result(name: str, definition: Definition) -> ResultFact:
        outcome = "failed" if bad_data else "error"
        return ResultFact(name, outcome, tuple(run.inputs), definition, message=run.error, tool=tool)

    if kinds := EXPECTATION.findall(error):
        return [result(kind, Definition(kind=kind, inferred=True)) for kind in dict.fromkeys(kinds)]

    tests, query = FAILED_TEST.findall(error), QUERY.search(error)
    definition = Definition(
        kind=tests[0][1] if len(tests) == 1 else "",
        content=query[1] if query else "" if tests else run.sql,
        columns=tuple(dict.fromkeys(column for column, _, _ in tests if column)),
        inferred=True,
    )
    named = result(task, definition)
    named.expected, named.actual = _test_values(tests) if tests else _values(error)
    return [named]


def _test_values(tests: list[tuple[str, str, str]]) -> tuple[str, str]:
    expected, actual = [], []
    for column, name, listed in tests:
        label = f"{column}.{name}" if column else name
        values = dict(TEST_VALUE.findall(listed))
        actual.append(f"{label}: {values.pop('result', '')}")
        bounds = [f"{key} {value}" for key, value in values.items() if key not in ("success", "check_statement")]
        expected.append(f"{label}: {', '.join(bounds) or 'true'}")
    return "; ".join(expected), "; ".join(actual)


def _values(error: str) -> tuple[str, str]:
    found = next((match for pattern in VALUES if (match := pattern.search(error))), None)
    return (found["expected"], found["actual"].replace("'", "")) if found else ("", "")
