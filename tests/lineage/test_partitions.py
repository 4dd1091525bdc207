"""Partition folders, dated paths, decorators and shards are parts of one dataset."""

import random

import pytest

from lineage.core.names import split_partition
from lineage.graph.catalog import Catalog
from lineage.graph.columns import column_edges
from lineage.store.models import Dataset, Name, Output
from tests.support.derived import open_incidents, statuses, table, upstream
from tests.support.events import assertion, checked, dataset, event, lifecycle, send

LAKE = "s3://lake"


@pytest.mark.parametrize(
    ("path", "whole", "part"),
    [
        ("sales/day=2026-09-01", "sales", "day=2026-09-01"),
        ("sales/region=eu/hour=7/", "sales", "region=eu/hour=7"),
        ("sales/day=1/part-00000-5f2c.snappy.parquet", "sales", "day=1/part-00000-5f2c.snappy.parquet"),
        ("sales/part-f81d4fae-7dec-11d0-a765-00a0c91e6bf6-0", "sales", "part-f81d4fae-7dec-11d0-a765-00a0c91e6bf6-0"),
        ("sales/day=1/data.csv", "sales", "day=1/data.csv"),
        ("sales/2026/09/01/13", "sales", "2026/09/01/13"),
        ("sales/2026-09-01T13:00:00Z", "sales", "2026-09-01T13:00:00Z"),
        ("sales/20260901.json.gz", "sales", "20260901.json.gz"),
        ("sales/*.parquet", "sales", ""),
        ("sales/day=*/**", "sales", ""),
        ("in/orders_2026-09-01.csv", "in/orders_*.csv", "orders_2026-09-01.csv"),
        ("in/2026-09-01/orders.csv", "in/*/orders.csv", "2026-09-01"),
        ("in/year=2026/month=09/users", "in/*/users", "year=2026/month=09"),
        ("raw/table=orders/dt=2026-09-01", "raw/table=orders", "dt=2026-09-01"),
        ("/data/2026/09/01/orders", "/data/*/orders", "2026/09/01"),
    ],
)
def test_a_path_names_a_dataset_and_a_part_of_it(path, whole, part):
    assert split_partition(LAKE, path) == ((LAKE, whole), part)


@pytest.mark.parametrize(
    "path",
    [
        "env=prod/orders",
        "tenant=acme/orders",
        "reports/2026",
        "orders/v2",
        "in/data.csv",
        "tables/0a20260901bc",
        "tables/5f2c1b9e-0d3a-4c55-9a70-3f1f6f0e8a11",
        "accounts/120260901",
        "/",
    ],
)
def test_a_path_that_may_be_a_dataset_of_its_own_stays_as_it_is(path):
    assert split_partition(LAKE, path) == ((LAKE, path), "")


@pytest.mark.parametrize(
    ("name", "whole", "part"),
    [
        ("p.d.visits$20260901", "p.d.visits", "20260901"),
        ("p.d.visits@-3600000", "p.d.visits", ""),
        ("p.d.hits_20260901", "p.d.hits_*", "20260901"),
        ("p.d.hits_202609*", "p.d.hits_*", "202609*"),
        ("p.d.hits_12345678", "p.d.hits_12345678", ""),
    ],
)
def test_a_bigquery_name_names_a_table_and_a_part_of_it(name, whole, part):
    assert split_partition("bigquery", name) == (("bigquery", whole), part)


def test_a_name_that_has_been_split_does_not_split_again():
    pick = random.Random(1)
    pieces = [
        "a",
        "x=1",
        "dt=2",
        "table=t",
        "2026",
        "09",
        "2026-09",
        "20260901.csv",
        "*",
        "part-0",
        "data.csv",
        "",
        "b_*",
    ]
    for _ in range(5000):
        whole, _ = split_partition(LAKE, "/".join(pick.choices(pieces, k=pick.randrange(1, 6))))
        assert split_partition(*whole)[0] == whole


@pytest.mark.django_db
def test_an_hourly_job_makes_two_datasets_however_long_it_runs():
    hours = [[[dataset(f"{folder}/hour={hour}", LAKE)] for folder in ("raw", "clean")] for hour in range(30)]
    send(*(event("copy", 60 * hour, "COMPLETE", *sides) for hour, sides in enumerate(hours)))
    assert (Dataset.objects.count(), Name.objects.count()) == (2, 2)
    assert (table("clean/hour=99", LAKE).name, upstream("clean", LAKE)) == ("clean", {"raw"})


@pytest.mark.django_db
def test_a_write_of_several_partitions_counts_all_their_rows_and_replaces_only_them():
    outputs = [dataset(f"sales/day={day}", LAKE, rows=10 * day, **lifecycle("OVERWRITE")) for day in (1, 2)]
    send(event("load", 1, "START", outputs=outputs, run="r"), event("load", 2, outputs=outputs, run="r"))
    write, catalog = Output.objects.get(), Catalog()
    catalog.load_recipes([write.recipe_id])
    assert (write.row_count, catalog.mode(write.recipe_id, ["sales"])) == (30, "replace_part")
    assert catalog.recipe(write.recipe_id).partition == "day=1; day=2"


@pytest.mark.django_db
def test_a_pass_on_one_folder_does_not_clear_a_failure_on_another():
    def check(minute, day, passes):
        result = checked(f"sales/day={day}", assertion("not_null", "id", passes), namespace=LAKE)
        return event("audit", minute, inputs=[result])

    send(check(1, 1, False), check(2, 2, True))
    assert (statuses(), len(open_incidents())) == ({"id.not_null": "failed"}, 1)
    send(check(3, 1, True))
    assert (statuses(), open_incidents()) == ({"id.not_null": "passed"}, [])


@pytest.mark.django_db
def test_deleting_a_partition_does_not_drop_its_dataset():
    send(event("load", 1, outputs=[dataset("sales/day=1", LAKE)]))
    send(event("expire", 2, outputs=[dataset("sales/day=1", LAKE, **lifecycle("DROP"))]))
    assert not table("sales", LAKE).dropped


@pytest.mark.django_db
def test_sql_that_names_a_shard_gives_column_lineage():
    sides = [dataset("p.d.hits_20260901", "bigquery")], [dataset("p.d.daily_20260901", "bigquery")]
    send(event("sum", 1, "COMPLETE", *sides, sql="CREATE TABLE p.d.daily_20260901 AS SELECT n FROM p.d.hits_20260901"))
    hits, daily = (table(f"p.d.{name}_*", "bigquery").id for name in ("hits", "daily"))
    assert column_edges([daily]) == [(hits, "n", daily, "n", True)]
