"""Finds dbt's ephemeral models. Such a model has no table: dbt copies its SQL into each query that reads it."""

import re

from lineage.core.ids import make_id
from lineage.core.names import normalise_namespace

PREFIX = "__dbt__cte__"
MENTION = re.compile(rf"{PREFIX}(\w+)", re.IGNORECASE)
# These are the start of a model's CTE, a bracket, and the comments and quoted texts in which brackets do not count.
TOKEN = re.compile(
    rf"""{PREFIX}(\w++)\s++as\s*+\(|[()]|--[^\n]*+|/\*(?:[^*]|\*(?!/))*+|'[^']*+'?|"[^"]*+"?""", re.IGNORECASE
)


def inlined_models(sql: str) -> set[str]:
    return {name.lower() for name in MENTION.findall(sql)}


def inlined_id(namespace: str, model: str) -> int:
    """Identifies an ephemeral model by its bare name, since the SQL that holds it gives no schema."""
    return make_id("inlined", normalise_namespace(namespace), model)


def model_query(sql: str, model: str) -> str:
    """Makes a query for the rows of one model that is inlined in this SQL. It is empty if the model is not there."""
    bodies = _bodies(sql)
    if model not in bodies:
        return ""
    needed = {model}
    for name in reversed(bodies):  # A model comes after the models that it reads.
        needed |= inlined_models(bodies[name]) if name in needed else set()
    ctes = ",\n".join(f"{PREFIX}{name} as ({body})" for name, body in bodies.items() if name in needed)
    return f"with {ctes}\nselect * from {PREFIX}{model}"


def _bodies(sql: str) -> dict[str, str]:
    bodies, name, start, depth = dict[str, str](), "", 0, 0
    for token in TOKEN.finditer(sql):
        if not depth and token[1]:
            name, start, depth = token[1].lower(), token.end(), 1
        elif depth:
            depth += 1 if token[1] or token[0] == "(" else -1 if token[0] == ")" else 0
            if not depth:
                bodies.setdefault(name, sql[start : token.start()])
    return bodies
