"""DuckDB is the judge: when an input column changes, each output column that changes must be in its impact."""

import json
import lzma
import random
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from lineage.graph.dependents import fed_by
from tests.support.random_queries import TABLES, Queries
from tests.support.sql import lineage_of

MODELS = Path(__file__).parents[1] / "data" / "dbt-models"
CHANGES = {
    "JSON": "json_array({})",
    "VARCHAR": "{} || '1'",
    "BOOLEAN": "not {}",
    "DATE": "{} + 40",
    "TIME": "{} + interval '40 days 5 hours'",
}


@pytest.fixture
def database():
    # Threads, or statistics of the rows, could change how an average is summed, and so how it is rounded.
    config = {"threads": 1, "disabled_optimizers": "statistics_propagation", "autoinstall_known_extensions": False}
    with duckdb.connect(config=config) as connection:
        yield connection


def result(database, sql):
    """Gives the values of each column, whatever the order of the rows."""
    rows = database.execute(f"select columns(*)::text from ({sql}\n)").fetchall()
    return {column[0]: Counter(row[at] for row in rows) for at, column in enumerate(database.description)}


def with_changed(database, table, column, kind, sql):
    """Runs the SQL while a third of a column's values are other values, and another third are null."""
    other = next((form for name, form in CHANGES.items() if kind.startswith(name)), "{} + 1").format(f'"{column}"')
    database.begin()
    try:
        database.execute(
            f'update {table} set "{column}" = case rowid % 3 when 0 then {other} when 1 then "{column}" end'
        )
        return result(database, sql)
    finally:
        database.rollback()


def judge(database, sql, dialect, tables, runnable=None):
    """Checks the lineage of one query. Counts the pairs of an input and an output column by what was found of them."""
    types = {table: dict(row[:2] for row in database.execute(f"describe {table}").fetchall()) for table in tables}
    before, counts = result(database, runnable or sql), Counter()
    lineage = lineage_of(sql, dialect, types)
    assert lineage.columns() == list(before), sql
    for key, table in enumerate(tables, 1):
        for column, kind in types[table].items():
            after = with_changed(database, table, column, kind, runnable or sql)
            changed = {name for name in before if before[name] != after[name]}
            feeding = fed_by(lineage, {key: [column]}).get(key)
            impact = (feeding.columns or set(before)) if feeding else set()
            assert changed <= impact, f"{table}.{column} changes {changed - impact} in {sql}"
            assert not feeding or feeding.use != "unknown", f"{table}.{column} has an unknown use in {sql}"
            if not feeding or feeding.columns:
                counts.update(judged=len(before), claimed=len(impact), changed=len(changed))
    return counts


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_generated_queries(database, seed):
    chance, counts = random.Random(seed), Counter()
    for table, columns in TABLES.items():
        database.execute(f"create table {table} ({', '.join(f'{column} int' for column in columns)})")
        rows = [[chance.choice([None, *range(6)]) for _ in columns] for _ in range(9)]
        database.executemany(f"insert into {table} values ({', '.join('?' * len(columns))})", rows)
    queries = Queries(database, chance)
    for _ in range(25):
        sql, _ = queries.query(chance.randint(1, 3))
        counts += judge(database, sql, "duckdb", [table for table in TABLES if table in sql])
    # An impact that named every column would pass too, so most of the columns that it names must really change.
    assert counts["changed"] > 0.7 * counts["claimed"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["airline", "billing"])
def test_every_model_of_a_dbt_project(database, name):
    project, counts = json.loads(lzma.decompress((MODELS / f"{name}.json.xz").read_bytes())), Counter()
    database.execute(project["sources"])
    for model in project["models"]:
        runnable = model.get("duckdb", model["sql"])
        database.execute(f"create table if not exists {model['table']} as {runnable}")
        if model["table"] in model["inputs"]:  # These incremental runs come last. Each is given rows to add.
            database.execute(f"delete from {model['table']} where rowid > 2")
        counts += judge(database, model["sql"], "postgres", model["inputs"], runnable)
    assert counts["changed"] > 0.7 * counts["claimed"] > 0
