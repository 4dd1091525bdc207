"""Runs a DAG of SQL tasks and check operators, with the queries, verdicts and errors of Airflow's own operators."""

import copy
import json
import operator

import psycopg
import yaml

from tests.benchmarks.drills import airflow_reports
from tests.benchmarks.drills.faults import DATA, Code, Limit, Outcome
from tests.support.events import at

COLUMN_CHECKS = {
    "null_check": ("not_null", "SUM(CASE WHEN {0} IS NULL THEN 1 ELSE 0 END)"),
    "unique_check": ("unique", "COUNT({0}) - COUNT(DISTINCT({0}))"),
    "min": ("accepted_range", "MIN({0})"),
    "max": ("accepted_range", "MAX({0})"),
}
BOUNDS = {
    "equal_to": ("", operator.eq),
    "greater_than": (">", operator.gt),
    "geq_to": (">=", operator.ge),
    "leq_to": ("<=", operator.le),
}


class AirflowProject:
    """`lineage` is what Airflow's SQL parser, openlineage-sql, found in each task."""

    ways = ("events", "all")

    def __init__(self, name):
        plan = yaml.safe_load((DATA / f"{name}.yml").read_text())
        self.name, self.sources = name, (DATA / f"{name}.sql").read_text()
        self.arrivals, self.churn, self.tasks = plan["arrivals"], plan["churn"], plan["tasks"]
        self.lineage = json.loads((DATA / f"{name}.lineage.json").read_text())
        read, written = ({n for task in self.lineage.values() for n in task[side]} for side in ("inputs", "outputs"))
        self.source_tables = sorted(table.removeprefix("wh.") for table in read - written)

    def code(self):
        return [
            Code(key, task["sql"], self.lineage[key]["outputs"]) for key, task in self.tasks.items() if "sql" in task
        ]

    def seed_files(self):
        return []

    def limits(self):
        return [
            Limit(f"{key}:{column}", f"wh.{task['table']}", column, checks["max"]["leq_to"])
            for key, task in self.tasks.items()
            for column, checks in task.get("columns", {}).items()
            if "max" in checks
        ]

    def recompiled(self, fault):
        return []

    def report(self, fault, outcomes, day):
        return {"events": airflow_reports.events(self, self._edited(fault, day), outcomes, day)}

    def build(self, db, fault, day):
        outcomes = {}
        for key, task in self._edited(fault, day).items():
            if any(outcomes[other].status not in ("success", "pass") for other in task.get("after", [])):
                outcomes[key] = Outcome("skipped")
                continue
            try:
                with db.transaction():
                    outcomes[key] = _execute(db, key, task)
            except psycopg.OperationalError:
                raise
            except psycopg.Error as error:
                outcomes[key] = Outcome("error", message=str(error))
            tables = self.lineage[key]["inputs"] + self.lineage[key]["outputs"]
            outcomes[key].details["schemas"] = {table: _schema(db, table) for table in tables}
        return outcomes

    def _edited(self, fault, day):
        """Each task with the fault's edits, its operator, and the SQL that it runs on that day."""
        tasks = copy.deepcopy(self.tasks)
        for unit, old, new in fault.edits + fault.harmless:
            key, _, column = unit.partition(":")
            if column:
                tasks[key]["columns"][column]["max"]["leq_to"] = int(new)
            else:
                tasks[key]["sql"] = tasks[key]["sql"].replace(old, new)
        for task in tasks.values():
            task["operator"], sql = _operator_and_sql(task)
            task["sql"] = sql.replace("{{ ds }}", f"{at(day=day):%Y-%m-%d}").strip()
        return tasks


def _operator_and_sql(task):
    if "columns" in task:
        parts = [
            f"\n        SELECT '{column}' AS col_name, '{kind}' AS check_type, {column}_{kind} AS check_result"
            f"\n        FROM (SELECT {COLUMN_CHECKS[kind][1].format(column)} AS {column}_{kind}"
            f" FROM {task['table']} ) AS sq\n    "
            for column, checks in task["columns"].items()
            for kind in checks
        ]
        sql = f"SELECT col_name, check_type, check_result FROM ({'UNION ALL'.join(parts)}) AS check_columns"
        return "SQLColumnCheckOperator", sql
    if "checks" in task:
        parts = [
            f"\n    SELECT '{name}' AS check_name, MIN({name}) AS check_result"
            f"\n    FROM (SELECT CASE WHEN {statement} THEN 1 ELSE 0 END AS {name}"
            f"\n          FROM {task['table']} ) AS sq\n    "
            for name, statement in task["checks"].items()
        ]
        sql = f"SELECT check_name, check_result FROM ({'UNION ALL'.join(parts)}) AS check_table"
        return "SQLTableCheckOperator", sql
    if "query" in task:
        return "SQLValueCheckOperator" if "pass_value" in task else "SQLCheckOperator", task["query"]
    return "SQLExecuteQueryOperator", task["sql"]


def _execute(db, key, task):
    cursor = db.execute(task["sql"])
    if task["operator"] == "SQLExecuteQueryOperator":
        return Outcome("success")
    judge = _judge_columns if "columns" in task else _judge_table if "checks" in task else _judge_query
    passed, message, details = judge(key, task, cursor.fetchall())
    return Outcome("pass", details=details) if passed else Outcome("fail", None, f"Test failed.\n{message}", details)


def _judge_columns(key, task, rows):
    assertions, failed = [], ""
    for column, kind, result in rows:
        terms = task["columns"][column][kind]
        ((bound, limit),) = terms.items()
        success = BOUNDS[bound][1](float(result or 0), limit)
        assertion, content = COLUMN_CHECKS[kind]
        description = "Column-level statistical check against the configured threshold"
        entry = _entry(f"{column}.{kind}", content.format(column), description, result, f"{BOUNDS[bound][0]}{limit}")
        params = {"accept_none": True} | terms
        assertions.append(entry | {"assertion": assertion, "column": column, "params": params, "success": success})
        if not success:
            values = terms | {"result": result, "success": False}
            failed += f"Column: {column}\n\tCheck: {kind},\n\tCheck Values: {values}\n"
    return not failed, f"Results:\n{rows}\nThe following tests have failed:\n{failed}", {"assertions": assertions}


def _judge_table(key, task, rows):
    assertions, failed = [], []
    for name, result in rows:
        statement = task["checks"][name]
        entry = _entry(name, statement, "User-defined SQL expression must evaluate to true", result, "all truthy")
        params = {"accept_none": False}
        assertions.append(entry | {"assertion": "expression_is_true", "params": params, "success": bool(result)})
        if not result:
            values = {"check_statement": statement, "result": str(result), "success": False}
            failed.append(f"\tCheck: {name},\n\tCheck Values: {values}\n")
    message = f"Query:\n{task['sql']}\nResults:\n{rows}\nThe following tests have failed:\n{', '.join(failed)}"
    return not failed, message, {"assertions": assertions}


def _judge_query(key, task, rows):
    row, description = rows[0], "All values in the first returned row must "
    message = f"Query:\n{task['sql']}\nResults:\n{row}"
    if (wanted := task.get("pass_value")) is None:
        passed, test = all(row), _entry(key, task["sql"], description + "evaluate to true", row, "all truthy")
        test |= {"type": "expression_is_true", "params": {}}
    else:
        passed, test = row == (wanted,), _entry(key, task["sql"], description + "match the expected value", row, wanted)
        test |= {"type": "accepted_values", "params": {"pass_value": str(wanted)}}
        message = f"Pass value:{float(wanted)}\nTolerance:None\n{message}"
    return passed, message, {"tests": [test | {"status": "pass" if passed else "fail"}]}


def _entry(name, content, description, actual, expected):
    found = {"name": name, "content": content, "contentType": "sql", "description": description}
    return found | {"actual": str(actual), "expected": str(expected), "severity": "error"}


def _schema(db, table):
    query = (
        "SELECT attname, typname FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
        " WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
    return db.execute(query, [table]).fetchall()
