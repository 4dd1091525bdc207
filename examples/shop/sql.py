"""Runs SQL in the shop's DuckDB file: `python sql.py "SELECT 1"`, or `python sql.py < FILE`."""

import sys
from pathlib import Path

import duckdb

with duckdb.connect(Path(__file__).with_name("shop.duckdb"), config={"autoinstall_known_extensions": False}) as shop:
    if rows := shop.sql(" ".join(sys.argv[1:]) or sys.stdin.read()):
        rows.show()
