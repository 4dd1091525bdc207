"""Connections to a file that holds the shop's tables as its last day left them, and a month of its visits."""

import os
import sqlite3
from contextlib import closing
from datetime import timedelta

from sqlalchemy import make_url

from observe.checks.changes import save_rule
from observe.checks.specs import read_rule
from observe.demo.calendar import DAYS, last_start
from observe.demo.isolation import WAREHOUSE_VARIABLE
from observe.demo.shop import sources
from observe.demo.shop.names import STOREFRONT, WAREHOUSE, name_of
from observe.demo.warehouse import Warehouse
from observe.incidents.models import Failure
from observe.incidents.verifications import ask_for_new
from observe.warehouses.specs import read_connection, save_connection

VISITS = "storefront.visits"


def connect(warehouse: Warehouse) -> None:
    """Copies the shop's tables to a SQLite file, and connects to it. The file has no schemas, so names are whole."""
    with closing(sqlite3.connect(make_url(os.environ[WAREHOUSE_VARIABLE]).database or "")) as file, file:
        for table, profile in warehouse.profiles.items():
            name, columns = name_of(table).name, ", ".join(map(" ".join, profile.types.items()))
            file.execute(f'CREATE TABLE "{name}" ({columns})')
            rows = warehouse.db.execute(f"SELECT * FROM {table}")
            file.executemany(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(profile.types))})', rows)
        file.execute(f'CREATE TABLE "{VISITS}" ({sources.VISITS})')
        for ago in reversed(range(DAYS)):
            visits = sources.visits(last_start().date() - timedelta(days=ago + 1), ago)
            file.executemany(f'INSERT INTO "{VISITS}" VALUES (?, ?, ?, ?, ?, ?, ?)', visits)
    by_day = {"name": VISITS, "time_column": "began_at", "history": f"{DAYS + 1}d"}
    for label, namespace, listed in (("warehouse", WAREHOUSE, "shop.marts.orders"), ("storefront", STOREFRONT, by_day)):
        terms = {"name": label, "namespace": namespace, "url_from": WAREHOUSE_VARIABLE, "tables": [listed]}
        save_connection(read_connection(terms | {"show_values": True}))
    ask_for_new(Failure.objects.defer("answer"))


def add_checks() -> None:
    """States two checks that the connection runs, on a table that no other tool checks."""
    for terms in ({"column": "product_id", "unique": True}, {"column": "list_price", "min": 0}):
        save_rule(read_rule({"dataset": name_of("raw.products")._asdict()} | terms), None, "demo")
