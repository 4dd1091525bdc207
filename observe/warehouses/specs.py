"""Reads a connection from a YAML file, and says which tables it covers."""

import re
from collections.abc import Iterable
from datetime import timedelta

import msgspec
from django.db import transaction

from lineage.core.names import namespace_id
from lineage.events.datasets import column_key
from lineage.graph.lookup import in_namespace
from lineage.secrets.redaction import redact_text
from lineage.sql.rebuilt.allowed import is_quotable
from observe.common.durations import parse_duration
from observe.common.inputs import Fields, Place, parse_flag, parse_name
from observe.scope.naming import names_of
from observe.scope.selector import Selector
from observe.scope.specs import Match, NamePatterns, refuse_bare_namespace
from observe.warehouses.catalogue import Entry
from observe.warehouses.models import Connection

KEYS = [
    "name", "namespace", "url_from", "include", "exclude", "timeout", "daily_queries", "most_rows", "measure",
    "measure_every", "show_values", "tables",
]  # fmt: skip
INCLUDE = NamePatterns("include", parse=refuse_bare_namespace)
EXCLUDE = NamePatterns("exclude", parse=refuse_bare_namespace)
LONGEST_TIMEOUT = timedelta(minutes=10)
SHORTEST_INTERVAL = timedelta(minutes=5)
LONGEST_HISTORY = 400
MOST_COLUMNS = 50


class TableSettings(msgspec.Struct, frozen=True):
    """What the operator has said of the tables that match one pattern."""

    name: str
    profile: bool = True
    columns: tuple[str, ...] = ()  # With none, every column is profiled.
    time_column: str = ""
    window_seconds: float = 86_400
    history_days: int = 0  # With none, the table is profiled as it stands, and not day by day.

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self.window_seconds)

    @property
    def is_by_day(self) -> bool:
        return bool(self.history_days and self.time_column)


UNLISTED = TableSettings("*", profile=False)


def read_connection(data: object, place: Place = ()) -> Connection:
    fields, usual = Fields(data, place, KEYS), Connection()
    namespace = fields.need("namespace", _parse_namespace)
    connection = Connection(
        name=fields.need("name", parse_name),
        namespace=namespace,
        namespace_id=namespace_id(namespace),
        url_from=fields.need("url_from", _parse_variable),
        include=INCLUDE.read(fields),
        exclude=EXCLUDE.read(fields),
        timeout=fields.get("timeout", parse_duration, usual.timeout),
        daily_queries=fields.get("daily_queries", lambda text: _parse_count(text, 10**9), usual.daily_queries),
        most_rows=fields.get("most_rows", lambda text: _parse_count(text, 10**15), usual.most_rows),
        measure=fields.get("measure", parse_flag, usual.measure),
        measure_every=fields.get("measure_every", parse_duration, usual.measure_every),
        show_values=fields.get("show_values", parse_flag, usual.show_values),
        tables=msgspec.json.decode(msgspec.json.encode([_read_table(*item) for item in fields.items("tables")])),
    )
    if connection.timeout > LONGEST_TIMEOUT:
        raise fields.error("timeout", "A timeout may be at most 10 minutes.")
    if connection.measure_every < SHORTEST_INTERVAL:
        raise fields.error("measure_every", "Tables are measured at most every 5 minutes.")
    return connection


def _read_table(data: object, place: Place) -> TableSettings:
    keys = ["name", "columns", "time_column", "window", "history", "profile"]
    fields = Fields({"name": data} if isinstance(data, str) else data, place, keys)
    if "window" in fields and "time_column" not in fields:
        raise fields.error("window", "A window needs a time_column.")
    if "history" in fields and not fields.get("profile", parse_flag, True):
        raise fields.error("history", "A table that is not profiled has no history to learn from.")
    return TableSettings(
        fields.need("name", str),
        fields.get("profile", parse_flag, True),
        tuple(fields.many("columns", column_key)),
        fields.get("time_column", column_key, ""),
        fields.get("window", parse_duration, UNLISTED.window).total_seconds(),
        fields.get("history", _parse_history, 0),
    )


def _parse_history(text: str) -> int:
    if not timedelta(days=1) <= (span := parse_duration(text)) <= timedelta(days=LONGEST_HISTORY):
        raise ValueError(f"A history may be from 1 to {LONGEST_HISTORY} days long.")
    return span.days


def _parse_namespace(text: str) -> str:
    if redact_text(text) != text:
        raise ValueError("This holds a secret. Give the namespace that events use, such as postgres://db:5432.")
    return text


def _parse_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("Give the name of the environment variable that holds the URL, and not the URL itself.")
    return text


def _parse_count(text: str, most: int) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isdecimal() and 0 < int(digits) <= most):
        raise ValueError(f"This must be a whole number from 1 to {most:,}.")
    return int(digits)


@transaction.atomic
def save_connection(wanted: Connection) -> tuple[bool, bool]:
    """Returns whether a connection of that name existed, and whether anything changed."""
    old = Connection.objects.filter(name=wanted.name).first()
    if old is None:
        wanted.save()
        return False, True
    terms = {key: getattr(wanted, key) for key in [*KEYS, "namespace_id"]}
    if all(getattr(old, key) == value for key, value in terms.items()):
        return True, False
    thorough = old.thorough or wanted.show_values or any(table.history_days for table in listed_tables(wanted))
    Connection.objects.filter(id=old.id).update(**terms, thorough=thorough, listed_at=None, failed_at=None, error="")
    # The next sweep lists the tables again. A table that stays keeps its fingerprint, so a change still shows.
    stale = [table.id for table in old.measured.all() if table.included != includes(wanted, table.name)]
    for start in range(0, len(stale), 500):
        old.measured.filter(id__in=stale[start : start + 500]).delete()
    if old.namespace_id != wanted.namespace_id:
        old.measured.all().delete()
    old.measured.update(looked_at=None)
    return True, True


def includes(connection: Connection, name: str) -> bool:
    """Tells whether a name from an event is worth seeking in the catalogue. `may_read` then decides."""
    return may_read(connection, endings(name), [(connection.namespace, name)])


def may_read(connection: Connection, own: list[str], others: Iterable[tuple[str, str]]) -> bool:
    """`include` must match one of a table's `own` names, and `exclude` must match no spelling of it.

    `others` are the table's further names, each with its namespace. They can only exclude, since anyone who posts
    events can make them up.
    """
    named = [(connection.namespace, name) for name in own]
    included = not connection.include or Selector("datasets", connection.include).matches(named)
    return included and not Selector("datasets", connection.exclude).matches(_with_endings([*named, *others]))


def count_tables(connection: Connection) -> list[Match]:
    """Counts, for each pattern, the datasets that events have named in the namespace. It asks the warehouse nothing."""
    datasets = names_of({row["dataset"] for row in in_namespace(connection.namespace)}).values()
    own = [[name for name in names if namespace_id(name[0]) == connection.namespace_id] for names in datasets]
    listed = {
        "include": (connection.include, list(map(_with_endings, own))),
        "exclude": (connection.exclude, list(map(_with_endings, datasets))),
        "tables": ([table.name for table in listed_tables(connection)], own),
    }
    return [
        Match(key, pattern, sum(map(Selector("datasets", [pattern]).matches, tables)), "dataset")
        for key, (patterns, tables) in listed.items()
        for pattern in patterns
    ]


def _with_endings(names: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(namespace, ending) for namespace, name in names for ending in endings(name)]


def endings(name: str) -> list[str]:
    """Lists a name and its shorter forms, such as `shop.raw.orders`, `raw.orders` and `orders`."""
    parts = name.rsplit(".", 3)
    return [".".join(parts[start:]) for start in range(len(parts))]


def listed_tables(connection: Connection) -> list[TableSettings]:
    return msgspec.convert(connection.tables, list[TableSettings])


def profiled_columns(settings: TableSettings, entry: Entry) -> list[str]:
    known = entry.columns
    return [key for key in settings.columns or known if key in known and is_quotable(known[key].name)][:MOST_COLUMNS]


def settings_of(connection: Connection, name: str) -> TableSettings:
    """Gives the settings of the first entry in the connection's `tables` that matches the name."""
    names = [(connection.namespace, name)]
    return next((one for one in listed_tables(connection) if Selector("datasets", [one.name]).matches(names)), UNLISTED)
