import pytest

from lineage.graph.lookup import find_by_name, find_by_partial_name
from lineage.store.models import Dataset, Job
from tests.support.events import dataset, event, send

ONE, TWO = "mysql://one", "mysql://two"


@pytest.fixture(autouse=True)
def tables(db):
    names = [("shop.orders", ONE), ("shop.orders", TWO), ("shop.Items", ONE), ("shop.items", TWO), ("new in May", ONE)]
    send(event("load", outputs=[dataset(*name) for name in names]))


def spelled(rows):
    return [(row.name, row.namespace) for row in rows]


def test_a_whole_name_is_found_alone_or_with_its_namespace():
    for text, found in {
        "shop.orders": [("shop.orders", ONE), ("shop.orders", TWO)],
        "shop.Items": [("shop.Items", ONE)],
        "SHOP.ITEMS": [("shop.Items", ONE), ("shop.items", TWO)],
        "shop.orders in mysql://TWO:3306": [("shop.orders", TWO)],
        f"{TWO} shop.orders": [("shop.orders", TWO)],
        "new in May": [("new in May", ONE)],
        f"new in May in {ONE}": [("new in May", ONE)],
        f"{ONE} new in May": [("new in May", ONE)],
        "orders": [],
        "": [],
    }.items():
        assert spelled(find_by_name(Dataset, text)) == found, text


def test_a_job_is_found_in_the_same_ways():
    for text in ("load", "LOAD", "load in tests", "tests load"):
        assert spelled(find_by_name(Job, text)) == [("load", "tests")], text


def test_the_end_of_a_name_is_enough_for_a_partial_match():
    assert spelled(find_by_partial_name("orders")) == [("shop.orders", ONE), ("shop.orders", TWO)]
    assert spelled(find_by_partial_name("orders", TWO)) == [("shop.orders", TWO)]
    assert spelled(find_by_partial_name(f"shop.orders in {ONE}")) == [("shop.orders", ONE)]
    assert find_by_partial_name("ders") == []
