"""How a write changed its table, from its SQL and its facets."""

import pytest

from lineage.graph.catalog import Catalog
from lineage.sql.analysis import analyse, write_mode
from lineage.store.models import Output
from tests.support.derived import table
from tests.support.events import dataset, event, lifecycle, send


@pytest.mark.parametrize(
    ("sql", "dialect", "mode"),
    [
        ("INSERT INTO s.t SELECT a FROM r", "", "append"),
        ("CREATE TABLE IF NOT EXISTS s.t (a int); INSERT INTO s.t SELECT a FROM r", "", "append"),
        ("CREATE OR REPLACE TABLE s.t AS SELECT a FROM r", "snowflake", "replace"),
        ("DROP TABLE s.t; CREATE TABLE IF NOT EXISTS s.t (a int); INSERT INTO s.t SELECT a FROM r", "", "replace"),
        ("TRUNCATE s.t; INSERT INTO s.t SELECT a FROM r", "", "replace"),
        ("TRUNCATE TABLE s.t", "", "replace"),
        ("DELETE FROM s.t; INSERT INTO s.t SELECT a FROM r", "", "replace"),
        ("CREATE TABLE s.tmp AS SELECT a FROM r; DROP TABLE s.t; ALTER TABLE s.tmp RENAME TO t", "", "replace"),
        ("INSERT OVERWRITE TABLE s.t SELECT a FROM r", "spark", "replace"),
        ("INSERT OVERWRITE TABLE s.t PARTITION (d = '2026-01-01') SELECT a FROM r", "spark", "replace_part"),
        ("DELETE FROM s.t WHERE d = '2026-01-01'; INSERT INTO s.t SELECT a FROM r", "", "replace_part"),
        ("DELETE FROM s.t WHERE a IN (SELECT a FROM r); INSERT INTO s.t SELECT a FROM r", "", "merge"),
        ("INSERT INTO s.t SELECT a FROM r ON CONFLICT (a) DO NOTHING", "postgres", "merge"),
        ("INSERT INTO s.t (a) SELECT a FROM r ON DUPLICATE KEY UPDATE a = 1", "mysql", "merge"),
        ("MERGE INTO s.t USING r ON t.a = r.a WHEN NOT MATCHED THEN INSERT (a) VALUES (r.a)", "", "merge"),
        ("UPDATE s.t SET a = 1", "", "merge"),
        ("CREATE OR REPLACE VIEW s.t AS SELECT a FROM r", "", "view"),
        ("CREATE MATERIALIZED VIEW s.t AS SELECT a FROM r", "", "replace"),
        ("TRUNCATE s.other; INSERT INTO s.t SELECT a FROM r", "", "append"),
        ("SELECT a FROM r", "", ""),
    ],
)
def test_the_sql_says_how_it_writes(sql, dialect, mode):
    assert write_mode(analyse(sql, dialect), ["d.s.t"]) == mode


def dbt_model(materialized, **incremental):
    return {"dbt_model": {"config": {"materialized": materialized, "incremental": incremental}}}


PARTITION = {"subset": {"outputCondition": {"type": "partition", "partitions": [{"dimensions": {"d": "1"}}]}}}


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("facets", "full_refresh", "mode"),
    [
        ({}, False, ""),
        (lifecycle("OVERWRITE"), False, "replace"),
        (lifecycle("OVERWRITE") | PARTITION, False, "replace_part"),
        (lifecycle("ALTER"), False, "alter"),
        (dbt_model("table"), False, "replace"),
        (dbt_model("incremental"), False, "append"),
        (dbt_model("incremental", unique_key=["a"]), False, "merge"),
        (dbt_model("incremental", strategy="insert_overwrite"), False, "replace_part"),
        (dbt_model("incremental", unique_key=["a"]), True, "replace"),
        (dbt_model("incremental", unique_key=["a"], full_refresh=False), True, "merge"),
        (dbt_model("snapshot"), True, "merge"),
    ],
)
def test_facets_say_it_where_the_sql_does_not(facets, full_refresh, mode):
    dbt = {"dbt_version": {"version": "1"}, "dbt_run": {"full_refresh": full_refresh}} if "dbt_model" in facets else {}
    send(event("job", outputs=[dataset("d.s.t", **facets)], sql="SELECT 1 AS a", **dbt))
    catalog, recipe = Catalog(), Output.objects.get().recipe_id
    catalog.load_recipes([recipe])
    assert catalog.mode(recipe, ["d.s.t"]) == mode


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("facets", "sql", "is_view"),
    [
        ({}, "CREATE VIEW s.t AS SELECT a FROM r", True),
        ({"datasetType": {"datasetType": "VIEW"}}, None, True),
        ({"datasetType": {"datasetType": "VIEW", "subType": "MATERIALIZED"}}, None, False),
        ({}, "CREATE TABLE s.t AS SELECT a FROM r", False),
    ],
)
def test_a_dataset_is_a_view_where_a_trace_takes_it_for_one(facets, sql, is_view):
    send(event("job", outputs=[dataset("d.s.t", **facets)], sql=sql))
    assert table("d.s.t").is_view == is_view
