"""Builds of a few dbt models, as dbt-ol reports them by default. A model whose name begins with `stg_` is a view."""

import re

from tests.support.events import assertion, at, checked, dataset, event, job_type, parent


def build(models, day, tests=(), failing=(), errors=None, skipped=(), rows=None):
    """`models` maps names to SQL, in order. A test is a model, a kind, a column and, if it has its own, a name.

    `errors` maps the models that fail to their error texts. dbt-ol does not list a seed, which is in `db.seeds`.
    """
    errors, run = errors or {}, parent("project", f"build {day}")
    events = [event("project", at(0, day), "START", run=f"build {day}", job_facets=job_type("DBT"))]
    for minute, (name, sql) in enumerate(models.items(), 1):
        config = {"materialized": "view" if name.startswith("stg_") else "table"}
        table = dataset(f"db.m.{name}", rows=(rows or {}).get(name), dbt_model={"config": config})
        reads = [dataset(one, dataSource={"name": "db"}) for one in set(re.findall(r"db\.(?:raw|m)\.\w+", sql))]
        error = {"errorMessage": {"message": errors[name]}} if errors.get(name) else {}
        state, outputs = ("FAIL", []) if name in errors else ("COMPLETE", [table])
        facets = _node(name, "MODEL") | {"sql": sql, "parent": run} | error
        events += [] if name in skipped else [event(name, at(minute, day), state, reads, outputs, **facets)]
    for name in dict.fromkeys(test[0] for test in tests):
        results = [_result(test, test in failing, name in skipped) for test in tests if test[0] == name]
        state = "COMPLETE" if all(one["success"] for one in results) else "FAIL"
        inputs = [checked(f"db.m.{name}", *results)]
        events.append(event(f"{name}.build.test", at(20, day), state, inputs, parent=run, **_node(name, "TEST")))
    state = "FAIL" if failing or errors or skipped else "COMPLETE"
    return [*events, event("project", at(21, day), state, run=f"build {day}", job_facets=job_type("DBT"))]


def _node(name, kind):
    return {"job_facets": job_type("DBT", kind) | {"dbt_node": {"unique_id": f"model.shop.{name}"}}}


def _result(test, fails, is_skipped):
    model, kind, column, *name = test
    values = {} if is_skipped else {"expected": "0", "actual": "3" if fails else "0"}
    found = assertion(kind, column, not (fails or is_skipped), **values)
    return found | {"name": name[0] if name else f"{kind}_{model}_{column}"}
