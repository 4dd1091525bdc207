"""Finds the keys that tie a query's rows to the rows of the tables that it reads, and those rows to each other.

Only expressions on one row of one table are kept. So rows can be followed through a query that could not be run.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from lineage.sql.analysis import ODD_TREE
from lineage.sql.budget import within_budget
from lineage.sql.parsing import Node
from lineage.sql.rebuilt.allowed import ROW_LEVEL, is_allowed
from lineage.sql.rebuilt.queries import resolved
from lineage.sql.rebuilt.resolving import Setting, UnresolvedError, conjuncts, place_of
from lineage.sql.rebuilt.templates import fill, operand, slot, slots

MOST_READS = 200
LONGEST_TERM = 2000
ANY_READ = -1  # A constant is a term of every read.

# A term is an expression on one read, whose slots are that table's columns in lower case. The keys are places of reads.
Terms = dict[int, str]
ReadTerm = tuple[int, str]


class Read(Struct, frozen=True):
    """One mention of a table. A CTE that is used twice mentions each of its tables twice."""

    table: int  # This is its place in the setting.
    optional: bool  # It is outer joined or in a subquery, so a row of the result may have no row of it.


class Link(Struct, frozen=True):
    """The rows of two reads belong together where their terms are equal, one by one."""

    reads: tuple[int, int]
    near_terms: tuple[str, ...]  # These are terms of the first read.
    far_terms: tuple[str, ...]


class Value(NamedTuple):
    terms: Terms = {}  # The value equals each of these.
    # If the value comes from a window, it depends on every row that agrees in these terms.
    partition: frozenset[ReadTerm] | None = None


class Ties(Struct, frozen=True):
    reads: tuple[Read, ...] = ()
    links: tuple[Link, ...] = ()
    # These two say of each column, by its name in lower case, what a `Value` does.
    columns: dict[str, tuple[ReadTerm, ...]] = {}
    partitions: dict[str, frozenset[ReadTerm]] = {}
    divisors: tuple[ReadTerm, ...] = ()


@lru_cache(maxsize=256)
def ties_of(sql: str, setting: Setting) -> Ties:
    """The result has no reads if the SQL is not understood."""
    return within_budget(_ties, Ties, sql, msgspec.json.encode(setting).decode()) or Ties()


def _ties(sql: str, encoded: str) -> Ties:
    setting = msgspec.json.decode(encoded, type=Setting)
    reader = _Reader(setting)
    try:
        columns = reader.query(resolved(sql, setting, strictly=False), False)
    except (SqlglotError, *ODD_TREE):
        return Ties()
    terms = {name.lower(): tuple(value.terms.items()) for name, value in columns.items()}
    partitions = {name.lower(): value.partition for name, value in columns.items() if value.partition is not None}
    return Ties(tuple(reader.reads), tuple(reader.links), terms, partitions, tuple(dict.fromkeys(reader.divisors)))


Columns = dict[str, Value]


@dataclass
class _Reader:
    setting: Setting
    reads: list[Read] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    divisors: list[ReadTerm] = field(default_factory=list)
    sources: dict[str, Columns] = field(default_factory=dict)  # The keys are aliases.
    ctes: dict[str, Node] = field(default_factory=dict)

    def query(self, query: Node, optional: bool) -> Columns:
        query = query.unnest()
        self.ctes |= {cte.alias: cte for cte in query.ctes}
        if isinstance(query, exp.Select):
            return self._select(query, optional)
        left = self._branch(query.left, optional)
        right = self._branch(query.right, optional or not isinstance(query, exp.Union))
        pairs = zip(left.items(), right.values(), strict=False)
        return {name: Value(one.terms | other.terms, _within([one, other])) for (name, one), other in pairs}

    def _branch(self, query: Node, optional: bool) -> Columns:
        """A constant of one branch of a union holds only for the rows of that branch."""
        columns = self.query(query, optional)
        reads = sorted({read for value in columns.values() for read in value.terms} - {ANY_READ})
        return {
            name: Value(dict.fromkeys(reads, value.terms[ANY_READ])) if ANY_READ in value.terms else value
            for name, value in columns.items()
        }

    def _select(self, select: Node, optional: bool) -> Columns:
        joins = select.args.get("joins") or []
        if first := select.args.get("from_"):
            self._source(first.this, optional or any(join.side == "RIGHT" for join in joins))
        for join in joins:
            self._source(join.this, optional or join.side == "LEFT")
            self._link(join.args.get("on"), join.this.alias if join.side == "LEFT" else "")
        self._link(select.args["where"].this if select.args.get("where") else None, "")
        shown = Columns()
        for place, one in enumerate(select.selects):  # A branch of a union can give one name to two columns.
            shown[slot(place) if one.alias_or_name in shown else one.alias_or_name] = self._value(one.unalias(), select)
        for node in (one for one in select.find_all(exp.Div, exp.Mod, exp.Select) if one.parent_select is select):
            if not isinstance(node, exp.Select):
                self.divisors += [one for one in self._value(node.right).terms.items() if one[0] != ANY_READ]
            elif not isinstance(
                node.find_ancestor(exp.From, exp.Join, exp.CTE, exp.Select), exp.From | exp.Join | exp.CTE
            ):
                self._subquery(node)
        return shown

    def _subquery(self, query: Node) -> None:
        values, outer = list(self.query(query, True).values()), query.parent.parent
        if isinstance(outer, exp.In) and len(values) == 1:
            self._add_links([(self._value(outer.this).terms, values[0].terms)])

    def _source(self, source: Node, optional: bool) -> None:
        names, columns = source.alias_column_names, Columns()
        if isinstance(source, exp.Table) and (place := place_of(source)) is not None:
            if (read := len(self.reads)) == MOST_READS:
                raise UnresolvedError
            self.reads.append(Read(place, optional))
            columns = {name: Value({read: slot(name.lower())}) for name in self.setting.tables[place].columns}
        elif isinstance(source, exp.Table) and (cte := self.ctes.get(source.name)):
            names, columns = names or cte.alias_column_names, self.query(cte.this, optional)
        elif isinstance(source, exp.Subquery | exp.Lateral) and isinstance(source.this.unnest(), exp.Query):
            columns = self.query(source.this, optional)
        self.sources[source.alias] = dict(zip(names, columns.values(), strict=False)) if names else columns

    def _link(self, condition: Node | None, optional_side: str) -> None:
        equalities = (
            [one for one in conjuncts(condition) if isinstance(one, exp.EQ | exp.NullSafeEQ)] if condition else []
        )
        sides = [(one.left.unnest(), one.right.unnest()) for one in equalities]
        pairs = [(self._value(left).terms, self._value(right).terms) for left, right in sides]
        self._add_links(pairs)
        # A column now also equals the terms of the other side, unless an outer join can leave the column null.
        for nodes, terms in zip(sides, pairs, strict=True):
            for node, other in zip(nodes, reversed(terms), strict=True):
                if isinstance(node, exp.Column) and node.table != optional_side and (own := self._column(node)):
                    further = {read: term for read, term in other.items() if read != ANY_READ}
                    self.sources[node.table][node.name] = Value(further | own.terms, own.partition)

    def _add_links(self, pairs: list[tuple[Terms, Terms]]) -> None:
        pairs = pairs + [(right, left) for left, right in pairs]
        joined = {(one, other) for left, right in pairs for one in left for other in right if ANY_READ < one < other}
        for one, other in sorted(joined):
            terms = [(left.get(one) or left.get(ANY_READ), right.get(other)) for left, right in pairs]
            known = dict.fromkeys((near, far) for near, far in terms if near and far)
            self.links.append(Link((one, other), tuple(near for near, _ in known), tuple(far for _, far in known)))

    def _column(self, column: Node) -> Value | None:
        return self.sources.get(column.table, {}).get(column.name)

    def _value(self, node: Node, select: Node | None = None) -> Value:
        node = node.unnest()
        inputs = [self._column(column) or Value() for column in node.find_all(exp.Column)]
        if isinstance(node, exp.Column):
            return inputs[0]
        windows = [self._window(window, select) for window in node.find_all(exp.Window) if select]
        is_plain = not isinstance(node, exp.Null) and all(is_allowed(one, ROW_LEVEL) for one in node.walk())
        terms = self._terms(node, inputs) if is_plain else {}
        if isinstance(node, exp.Coalesce) and all(isinstance(one, exp.Column) for one in node.iter_expressions()):
            # A full join gives its key in this form.
            terms = {read: term for value in inputs for read, term in value.terms.items()} | terms
        return Value(terms, _within(inputs + windows))

    def _window(self, window: Node, select: Node) -> Value:
        named = [one for one in select.args.get("windows") or () if one.name == window.alias]
        keys = [key for one in (window, *named) for key in one.args.get("partition_by") or ()]
        return Value({}, frozenset(term for key in keys for term in self._value(key).terms.items()))

    def _terms(self, node: Node, inputs: list[Value]) -> Terms:
        copy = node.copy()
        for place, column in enumerate(list(copy.find_all(exp.Column))):
            column.replace(exp.Var(this=slot(place)))
        text = copy.sql(self.setting.dialect, comments=False, unsupported_level=ErrorLevel.IGNORE)
        found = {}
        for read in sorted({read for value in inputs for read in value.terms} - {ANY_READ}) or [ANY_READ]:
            parts = {str(at): one.terms.get(read) or one.terms.get(ANY_READ, "") for at, one in enumerate(inputs)}
            if all(parts.values()) and sum(len(parts[at]) for at in slots(text)) < LONGEST_TERM:
                found[read] = fill(text, {at: operand(part) for at, part in parts.items()}.__getitem__)
        return found


def _within(values: Iterable[Value]) -> frozenset[ReadTerm] | None:
    partitions = [value.partition for value in values if value.partition is not None]
    return frozenset.intersection(*partitions) if partitions else None
