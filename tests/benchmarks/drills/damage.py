"""Random damage to source tables and seeds, chosen from their columns and values. Each may return None."""

import csv
from typing import NamedTuple

from psycopg.sql import quote

from tests.benchmarks.drills.faults import Edit, Fault

NUMBERS = ("smallint", "integer", "bigint", "numeric", "real", "double precision")
FEW_VALUES, LOOKUP_ROWS = 20, 4000


class Column(NamedTuple):
    name: str
    type: str
    distinct: int


class Table(NamedTuple):
    """`newest` is the condition for the rows that arrived on the day of the fault. A lookup has none."""

    name: str
    rows: int
    columns: list[Column]
    newest: str | None


def survey(db, project):
    tables, arrivals = [], project.arrivals
    for name in project.source_tables:
        types = db.execute(
            "SELECT column_name, data_type FROM information_schema.columns"
            " WHERE table_schema || '.' || table_name = %s ORDER BY ordinal_position",
            [name],
        ).fetchall()
        counts = ", ".join(f'count(DISTINCT "{column}")' for column, _ in types)
        rows, *distinct = db.execute(f"SELECT count(*), {counts} FROM {name}").fetchone()
        columns = [Column(*typed, count) for typed, count in zip(types, distinct, strict=True) if count]
        when = arrivals["tables"].get(name)
        tables.append(Table(name, rows, columns, when and f"{when} >= '{arrivals['cuts'][-1]}'"))
    return tables


class Damage:
    def __init__(self, rng, db, tables, seeds):
        self.rng, self.db, self.tables, self.seeds = rng, db, tables, seeds

    def nulls(self):
        return self._set(lambda column: True, "NULL")

    def blanks(self):
        return self._set(_is_text, "''")

    def zeros(self):
        return self._set(_is_number, "0")

    def unit(self):
        return self._set(_is_number, self.rng.choice(["{} * 100", "{} * 1000", "{} * 60", "{} / 100"]))

    def sign(self):
        return self._set(_is_number, "-{}")

    def text_format(self):
        return self._set(_is_text, self.rng.choice(["lower({})", "upper({})", "{} || ' '", "'0' || {}"]))

    def category(self):
        table, column = self._column(lambda column: _is_text(column) and column.distinct <= FEW_VALUES)
        old = self._value(table, column)
        new = self.rng.choice([old.swapcase(), f"{old}_v2", f"new {old}", old[:-1]])
        return _update(table, column, quote(new), f'"{column.name}" = {quote(old)}')

    def lookup_value(self):
        lookups = [table for table in self.tables if not table.newest and table.rows <= LOOKUP_ROWS]
        table, column = self._column(lambda column: column.distinct > 1, lookups)
        value = quote(self._value(table, column))
        if _is_number(column) and self.rng.random() < 0.5:
            value = f'"{column.name}" * 10'
        return _update(table, column, value, self._few(table))

    def new_batch(self):
        table, column = self._column(lambda column: True, [table for table in self.tables if table.newest])
        values = ["0", "-{}", "{} * 100"] if _is_number(column) else ["''", "'unknown'"] if _is_text(column) else []
        return _update(table, column, self.rng.choice(["NULL", *values]).format(f'"{column.name}"'), table.newest)

    def repeated_rows(self):
        name, rows = (table := self.rng.choice(self.tables)).name, self._rows(table)
        return _fault(table, f"INSERT INTO {name} SELECT * FROM {name} t WHERE {rows}")

    def lost_rows(self):
        table = self.rng.choice(self.tables)
        return _fault(table, f"DELETE FROM {table.name} t WHERE {self._rows(table)}")

    def retyped(self):
        """A loader makes the table anew, which drops the views that read it."""
        table, column = self._column(lambda column: not _is_text(column))
        name, short = table.name, table.name.partition(".")[2]
        copy = f"CREATE TABLE {name}_new AS SELECT * FROM {name}"
        swap = f"DROP TABLE {name} CASCADE; ALTER TABLE {name}_new RENAME TO {short}"
        sql = f'{copy}; ALTER TABLE {name}_new ALTER "{column.name}" TYPE text; {swap}'
        return Fault("", f"{name}.{column.name} became text", "schema_change", [f"wh.{name}"], [column.name], sql)

    def renamed(self):
        table, column = self._column(lambda column: True)
        new = self.rng.choice(["{}_value", "src_{}", "{}_v2"]).format(column.name)
        sql = f'ALTER TABLE {table.name} RENAME "{column.name}" TO "{new}"'
        return Fault("", sql, "schema_change", [f"wh.{table.name}"], [column.name, new], sql)

    def seed_cell(self):
        if not self.seeds:
            return None
        seed = self.rng.choice(self.seeds)
        header, *rows = csv.reader(seed.text.splitlines())
        row, index = self.rng.choice(rows), self.rng.randrange(len(header))
        values = ["", self.rng.choice(rows)[index]]
        if (old := row[index]).lstrip("-").replace(".", "").isdigit():
            values += [old[1:] if old[0] == "-" else f"-{old}", old.replace(".", "") + "0"]
        else:
            values += [old.swapcase(), old[:-1]]
        new = [*row[:index], self.rng.choice(values), *row[index + 1 :]]
        edit = Edit(seed.unit, *(f"\n{','.join(cells)}\n" for cells in (row, new)))
        what = f"{seed.unit}: {edit.old.strip()} became {edit.new.strip()}"
        return Fault("", what, "bad_data", seed.datasets, [header[index]], edits=[edit]) if new != row else None

    def _set(self, suits, value):
        table, column = self._column(suits)
        return _update(table, column, value.format(f'"{column.name}"'), self._rows(table))

    def _column(self, suits, tables=None):
        table = self.rng.choice([table for table in tables or self.tables if any(map(suits, table.columns))])
        return table, self.rng.choice(list(filter(suits, table.columns)))

    def _value(self, table, column):
        query = f'SELECT DISTINCT "{column.name}"::text FROM {table.name} WHERE "{column.name}" IS NOT NULL ORDER BY 1'
        return self.rng.choice(self.db.execute(query).fetchall())[0]

    def _rows(self, table):
        """A condition for a few rows, a share of them, one segment, or the newest."""
        share = f"abs(hashtext(t::text || '{self.rng.randrange(1000)}')) % 100 < {self.rng.choice([2, 10, 30])}"
        options = [share, self._few(table)]
        if segments := [column for column in table.columns if 1 < column.distinct <= FEW_VALUES]:
            column = self.rng.choice(segments)
            options.append(f'"{column.name}" = {quote(self._value(table, column))}')
        if table.newest:
            options.append(table.newest)
        return self.rng.choice(options)

    def _few(self, table):
        order, count = f"md5(r::text || '{self.rng.randrange(1000)}')", self.rng.choice([1, 1 + table.rows // 200])
        return f"t::text IN (SELECT r::text FROM {table.name} r ORDER BY {order} LIMIT {count})"


def _is_text(column):
    return column.type in ("text", "character varying")


def _is_number(column):
    return column.type in NUMBERS


def _fault(table, sql, *columns):
    return Fault("", sql, "bad_data", [f"wh.{table.name}"], list(columns), sql)


def _update(table, column, value, rows):
    return _fault(table, f'UPDATE {table.name} t SET "{column.name}" = {value} WHERE {rows}', column.name)


KINDS = [name for name in vars(Damage) if not name.startswith("_")]
