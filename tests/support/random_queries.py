"""Makes random queries that DuckDB can run. Their columns are integers, and their results never vary."""

import itertools

import duckdb

TABLES = {"t1": ["k", "a", "b", "c"], "t2": ["k", "b", "d"], "t3": ["e", "a", "f", "k"]}
NAMES = "abcdefgk"  # Aliases are drawn from the tables' own names, so that they often hide a column.


class Queries:
    def __init__(self, database, chance):
        self.database, self.chance, self.numbers = database, chance, itertools.count()

    def query(self, depth):
        """Returns a query and the names of its columns, which all differ."""
        forms = [self.select, self.select, self.star, self.grouped, self.set_operation, self.join, self.join]
        forms += [self.cte, self.pivot, self.unpivot, self.struct, self.unnest, self.aliased, self.some_rows]
        while True:
            try:
                sql = self.chance.choice(forms)(depth - 1)
                found = self.database.sql(sql)
            except (duckdb.BinderException, ValueError):  # A name was ambiguous, or there were too few columns.
                continue
            # DuckDB renames a repeated `a` to `a_1`.
            if len(set(found.columns)) == len(found.columns) and all(map(str.isalpha, found.columns)):
                return sql, found.columns

    def source(self, depth):
        """Returns a table or a subquery, a new alias for it, and its columns."""
        alias = f"s{next(self.numbers)}"
        if depth <= 0 or self.chance.random() < 0.2:
            table = self.chance.choice(list(TABLES))
            return f"{table} {alias}", alias, TABLES[table]
        sql, columns = self.query(depth)
        return f"({sql}) {alias}", alias, columns

    def names(self, count):
        return self.chance.sample(NAMES, count)

    def expression(self, columns):
        x, y, z = (self.chance.choice(columns) for _ in range(3))
        return self.chance.choice(
            [
                x,
                f"{x} + {y}",
                f"coalesce({x}, {y})",
                f"case when {x} > 2 then {y} else {z} end",
                f"sum({x}) over (partition by {y})",
                f"(select max(d + {x}) from t2)",
                f"(select count(*) from t3 where f > {x})",
                f"(exists (select * from t2 where d = {x}))::int",
                f"{{'p': {x}, 'q': {{'r': {y}}}}}.q.r",
                f"list_sum([n + {y} for n in [{x}]])",
            ]
        )

    def select(self, depth):
        source, alias, columns = self.source(depth)
        usable, entries = [*columns, f"{alias}.{columns[0]}"], []
        for name in self.names(self.chance.randint(2, 4)):
            entries.append(f"{self.expression(usable)} as {name}")
            usable += [name, name]
        where = f" where {self.chance.choice(usable)} > 0" if self.chance.random() < 0.2 else ""
        return f"select {', '.join(entries)} from {source}{where}"

    def star(self, depth):
        source, alias, columns = self.source(depth)
        (old, other), (new,), value = self.chance.sample(columns, 2), self.names(1), self.expression(columns)
        star = self.chance.choice(["*", f"{alias}.*"])
        entries = [
            f"{star} exclude ({old})",
            f"{star} replace ({value} as {old})",
            f"{star} rename ({old} as {new})",
            f"{star} rename ({old} as {other}, {other} as {old})",
            f"{value} as {old}, {star} exclude ({old})",
            f"{star}, {value} as {new}",
        ]
        return f"select {self.chance.choice(entries)} from {source}"

    def grouped(self, depth):
        source, _, columns = self.source(depth)
        (key, x, y), (first, second) = (self.chance.choice(columns) for _ in range(3)), self.names(2)
        total = self.chance.choice([f"sum({x})", f"max({x}) filter (where {y} > 1)", "count(*)"])
        by = self.chance.choice(["1", "all", first, key, f"rollup ({key})"])
        having = self.chance.choice(["", "", f" having {second} > 1"])
        return f"select {key} as {first}, {total} as {second} from {source} group by {by}{having}"

    def set_operation(self, depth):
        (left, _, _), (right, _, _) = self.source(depth), self.source(depth)
        operator = self.chance.choice(["union all"] * 4 + ["union all by name", "union", "except", "intersect"])
        before, after = self.chance.choice(
            [("*", "*"), ("*", "*, 1 as z"), ("0 as z, *", "*"), ("*, 1 as z", "2 z, *")]
        )
        return f"select {before} from {left} {operator} select {after} from {right}"

    def join(self, depth):
        (left, x, xs), (right, y, ys) = self.source(depth), self.source(depth)
        kind, shared = self.chance.choice(["", "left", "right", "full", "semi"]), sorted({*xs} & {*ys})
        forms = [f"{left} {kind} join {right} on {x}.{xs[0]} = {y}.{ys[-1]}", f"{left} natural {kind} join {right}"]
        forms += [f"{left} {kind} join {right} using ({name})" for name in shared[:2]]
        tables = self.chance.choice(["{}", "({})"]).format(self.chance.choice(forms))
        usable = [*xs, *ys, f"{x}.{xs[-1]}", f"{y}.{ys[0]}"]
        listed = ", ".join(f"{self.chance.choice(usable)} as {name}" for name in self.names(3))
        return f"select {self.chance.choice(['*', f'{y}.*', listed, listed])} from {tables}"

    def cte(self, depth):
        """The CTE has the name of a table, which it may also read."""
        (sql, columns), name = self.query(depth), self.chance.choice(list(TABLES))
        return f"with {name} as ({sql}) select {', '.join(reversed(columns))} from {name}"

    def pivot(self, depth):
        source, _, columns = self.source(depth)
        x, y = self.chance.sample(columns, 2)
        return f"select * from {source} pivot (sum({x}) for {y} in (1 as p, 2 as q))"

    def unpivot(self, depth):
        source, _, columns = self.source(depth)
        listed, nulls = ", ".join(self.chance.sample(columns, 2)), self.chance.choice(["", "include nulls"])
        return f"select * exclude (label) from {source} unpivot {nulls} (v for label in ({listed}))"

    def struct(self, depth):
        source, alias, columns = self.source(depth)
        x, y = self.chance.sample(columns, 2)
        entry = self.chance.choice(["r.*", f"r.{x} as a, r.{y} as b", f"(hash(r) % 5)::int as a, r['{x}'] as b"])
        row = self.chance.choice([alias, f"struct_pack({x} := {y}, {y} := {x})"])
        return f"select {entry} from (select {row} as r from {source})"

    def unnest(self, depth):
        source, alias, columns = self.source(depth)
        x, y = self.chance.sample(columns, 2)
        return self.chance.choice(
            [
                f"select {x}, u.g from {source}, unnest(range({alias}.{y} % 3)) u(g)",
                f"select {x}, (select max(n) from unnest([{y}, 1]) u(n)) as g from {source}",
                f"select {x}, l.g from {source}, lateral (select {y} + 1 as g) l",
            ]
        )

    def aliased(self, depth):
        source, _, columns = self.source(depth)
        return f"select * from {source} ({', '.join(self.names(self.chance.randint(1, len(columns))))})"

    def some_rows(self, depth):
        source, _, columns = self.source(depth)
        x, y = self.chance.sample(columns, 2)
        return self.chance.choice(
            [
                f"select distinct {x}, {y} from {source}",
                f"select distinct on ({x}) {y} from {source} order by {x}, {y}",
                f"(select {x} from {source} order by {y}, {x} limit 3)",
                f"select {x} from {source} qualify rank() over (order by {y}) < 4",
            ]
        )
