from datetime import timedelta

from django.utils import timezone

from observe.quality.models import Check
from observe.warehouses.models import Query
from tests.support.events import NAMESPACE
from tests.support.world import table, write

COLUMNS = "id INT, line INT, customer INT, state VARCHAR(20), amount INT, at TIMESTAMP"
GOOD = [
    (1, 1, 1, "open", 5, "2026-08-29 12:00:00"),
    (2, 1, 2, "paid", 7, "2026-08-31 22:00:00"),
    (3, 1, None, "paid", 0, "2026-08-31 23:00:00"),
    (4, 2, 2, "paid", 9, "2026-08-31 23:30:00"),
]
ORDERS = {"namespace": NAMESPACE, "name": "orders"}


def open_shop(shop, **terms):
    shop.fill("orders", COLUMNS, GOOD)
    shop.fill("customers", "id INT", [(1,), (2,), (2,)])
    shop.connect(**terms)
    return shop


def add(shop, on="orders", **checks):
    shop.world.apply(checks=[{"name": name, "dataset": table(on)} | terms for name, terms in checks.items()])


def load(shop, *statements, name="orders"):
    """Changes a table a minute later, and reports the write."""
    shop.world.jump(timezone.now() + timedelta(minutes=1))
    shop.run(*statements) if statements else None
    shop.world.send(write(name, timezone.now()))


def statuses():
    return dict(Check.objects.filter(tool="connection").values_list("name", "status"))


def scans():
    """The queries of checks, without those of the catalogue."""
    return Query.objects.filter(purpose="check", sql__endswith=" AS checked").count()
