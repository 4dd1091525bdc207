"""The tables and the queries of one failure. Rows are followed inside the warehouse, and only counts come back."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any

from django.utils import timezone
from msgspec.structs import replace
from sqlglot import exp

from lineage.graph.order import postorder
from lineage.sql.rebuilt.allowed import is_quotable
from lineage.sql.rebuilt.resolving import Known, Setting
from lineage.sql.rebuilt.templates import fill, slot, slots
from observe.tracing.answer import Finding
from observe.tracing.evidence import STRONG, Kind
from observe.tracing.evidence.followed import UNANSWERED
from observe.tracing.history import History
from observe.warehouses.catalogue import TIME_KINDS, type_of
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.quoting import identifier
from observe.warehouses.tables import Table

MOST_QUERIES = 40
Path = tuple[tuple[int, str | None], ...]  # These are datasets and columns, from the failure upstream.


class Inquiry:
    def __init__(self, tables: dict[int, Table], history: History) -> None:
        """All the tables are behind one connection."""
        self.tables, self.history = tables, history
        self.session = next(iter(tables.values())).session
        self.dialect = self.session.engine.dialect
        self.last_sql = ""
        self.proved: Collection[tuple[int, str | None]] = ()  # These columns are asked about again, with no control.
        self._outage: UnavailableError | None = None
        self._steps: dict[str, str] = {}
        self._answers: dict[str, list[tuple[Any, ...]]] = {}

    def setting(self, dataset_ids: Iterable[int], target: int | None = None) -> tuple[Setting, list[int]]:
        """Describes the target and the readable ones among these tables, and lists their datasets in that order."""
        ids = list(dict.fromkeys([*filter(self.tables.__contains__, dataset_ids), *([target] if target else [])]))
        known = []
        for key in ids:
            names, table = self.history.catalog.tables[key].names, self.tables.get(key)
            columns = [column.name for column in table.entry.columns.values()] if table else []
            full_name = [".".join(table.entry.parts)] if table else []
            known.append(Known((*full_name, *names), tuple(filter(is_quotable, columns))))
        return Setting(self.dialect, tuple(known), ids.index(target) if target else None), ids

    def step(self, sql: str, name: str = "keys") -> str:
        """Makes a CTE of a query, and returns the slot by which later steps and queries read it."""
        return slot(self._steps.setdefault(sql, f"{name}_{len(self._steps) + 1}"))

    def whole(self, sql: str) -> str:
        """Puts before a query every step that it reads."""
        steps = {name: text for text, name in self._steps.items()}
        used = postorder(slots(sql), lambda name: slots(steps[name]))
        ctes = ",\n".join(f"{name} AS ({steps[name]})" for name in used)
        return fill(f"WITH {ctes}\n{sql}" if ctes else sql, str)

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        self.last_sql = self.whole(sql)
        if self.last_sql not in self._answers:
            if len(self._answers) >= MOST_QUERIES:
                raise NoAnswerError(f"one trace asks at most {MOST_QUERIES} questions")
            try:
                self._answers[self.last_sql] = self.session.fetch(self.last_sql)
            except UnavailableError as error:
                self._outage = error
                raise
        return self._answers[self.last_sql]

    def raise_outage(self) -> None:
        """One unanswered question leaves the other answers good, but a warehouse that went away leaves too few."""
        if self._outage:
            raise self._outage

    def counts(self, shown: Sequence[str], source: str) -> list[int]:
        return [int(number or 0) for number in self.ask(f"SELECT {', '.join(shown)} FROM {source}")[0]]

    def source(self, dataset_id: int) -> str:
        if dataset_id not in self.tables:
            raise NoAnswerError(f"the connection cannot read {self.name(dataset_id)}")
        return self.tables[dataset_id].as_source()

    def name(self, dataset_id: int, column: str | None = None) -> str:
        return f"`{self.history.dataset(dataset_id).name}{f'.{column}' if column else ''}`"

    def quoted(self, name: str) -> str:
        return identifier(name).sql(self.dialect)

    def term(self, template: str, dataset_id: int) -> str:
        """Writes an expression on the row `t` of a table."""
        return fill(template, lambda key: self.tables[dataset_id].reference(key, "t").sql(self.dialect))

    def text(self, *values: str) -> str:
        """Joins values into one text. Unlike the values, such texts are equal where both have a null."""
        casts = (exp.Cast(this=exp.Var(this=value), to=exp.DataType.build("varchar")) for value in values)
        texts: list[exp.Expr] = [exp.Coalesce(this=cast, expressions=[exp.Literal.string("(null)")]) for cast in casts]

        def joined(left: exp.Expr, right: exp.Expr) -> exp.Expr:
            return exp.DPipe(this=exp.DPipe(this=left, expression=exp.Literal.string("|")), expression=right)

        return reduce(joined, texts[1:], texts[0]).sql(self.dialect)

    def identifies(self, dataset_id: int, key: str) -> bool:
        """A fraction can be rounded when it is stored, so it may not equal the expression that it came from."""
        column = self.tables[dataset_id].entry.columns.get(key)
        if column is None or column.kind in ("text", *TIME_KINDS):
            return column is not None
        return not column.type or type_of(column.type, self.dialect) in exp.DataType.INTEGER_TYPES

    def is_scalar(self, dataset_id: int, key: str) -> bool:
        return self.identifies(dataset_id, key) or self.tables[dataset_id].has(key, ["number"])

    def unanswered(self, path: Path, error: NoAnswerError) -> Finding:
        text = f"{self.name(path[-1][0])} was not verified, because {error}"
        return replace(self.finding(UNANSWERED, path, text, sql=""), verdict="unanswered")

    def finding(self, kind: Kind, path: Path, text: str, summary: str = "", **fields: Any) -> Finding:
        """Records something about the last table of a path, with the last query as its source."""
        usual: dict[str, Any] = {"column": path[-1][1], "sql": self.last_sql, "share": 1.0}
        return Finding(
            dataset_id=str(path[-1][0]),
            defect=kind.name,
            verdict="present" if kind.cause else "absent" if kind.says == "clean" else "unclear",
            firm=kind.strength == STRONG,
            text=text,
            at=timezone.now(),
            summary=summary,
            path=tuple((str(key), column) for key, column in path),
            **usual | fields,
        )
