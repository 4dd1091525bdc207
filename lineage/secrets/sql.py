"""Finds secrets in SQL. Only literals and comments change, so a query still parses and reads the same columns."""

import re
from collections.abc import Callable

from lineage.secrets.names import Secrecy, is_ordinary_word, secrecy_of
from lineage.secrets.values import MASK, Span, is_secret, replaced

_COMMENTS = r"(?:\s|\(|--[^\n]*+|/\*(?:[^*]|\*(?!/))*+\*/)*+"
# Text in a field that is meant for SQL need only start like it. Other text must be plainly a query.
STATEMENT = re.compile(
    rf"{_COMMENTS}(?:\{{[{{%]|(?:select|with|insert|update|delete|merge|create|alter|drop|truncate|copy|unload|set|use"
    r"|begin|start|declare|call|exec|execute|grant|from|replace|load|refresh|attach|install|explain|do|if)\s|begin;)",
    re.IGNORECASE,
)
QUERY = re.compile(
    rf"{_COMMENTS}(?:select\s.{{0,5000}}?\sfrom\s|with\s++\w++\s++as\s*+\(|(?:insert|merge)\s++into\s++\S++\s*+[(suvaw]"
    r"|update\s++\S++\s++set\s|delete\s++from\s++\S++\s++where|create\s++(?:or\s++replace\s++)?(?:table|view)\s++\S++\s*+(?:\(|as\s))",
    re.IGNORECASE | re.DOTALL,
)
TOKEN = re.compile(
    r"""--(?P<line>[^\n]*+) | /\*(?P<block>(?:[^*]|\*(?!/))*+)(?:\*/)?
      | [EN]?'(?P<single>\\(?='(?:[\s,);]|$))|(?:[^'\\]|\\.|'')*+)'? | "(?P<double>[^"]*+)"? | `(?P<name>[^`]*+)`?
      | \$\$(?P<dollars>[^\s$]{1,200}+)\$\$ | (?P<word>\w++(?:[.-]\w++)*+) | (?P<sign>=>|:=|\S)""",
    re.VERBOSE | re.DOTALL,
)
# MySQL and SQL Server set a variable to an expression, which is code.
SET_VALUE = re.compile(r"(?!\w{0,60}+\(|@)[^\s;]++")
BARE_VALUE = re.compile(r"[^\s;,()'\"]{1,500}+(?!\()")
QUOTE_OR_ESCAPE = re.compile(r"\\.|'", re.DOTALL)
IDENTIFIER = re.compile(r"[A-Za-z_ ]*+")
# From one of these words to the end of its statement or parentheses, a name is a column and no longer an option.
QUERY_WORDS = {"select", "where", "update", "merge", "check", "join", "case"}


def is_sql(text: str, expected: bool) -> bool:
    return bool((STATEMENT if expected else QUERY).match(text))


def redact_sql(sql: str, redact_inner: Callable[[str], str]) -> str:
    """Masks the secrets in SQL. `redact_inner` searches inside literals and comments, as for a connection string."""
    changes: list[tuple[Span, str]] = []
    verb, name, sign, done = "", "", "", 0
    queries = [False]  # For each open parenthesis, this tells whether a query has begun there or further out.
    while token := TOKEN.search(sql, done):
        kind, done, in_query = str(token.lastgroup), token.end(), queries[-1]
        text, span = token[kind], token.span(kind)
        secrecy = _secrecy(name, sign, in_query) if name else Secrecy.NONE
        if kind in ("line", "block"):
            changes.append((span, redact_inner(text)))
            continue
        if kind in ("single", "double", "dollars"):
            if kind == "double" and in_query:  # In most dialects, this is a column.
                is_column = IDENTIFIER.fullmatch(text) or secrecy_of(text) or sql.startswith(".", done)
                secrecy = Secrecy.NONE if is_column else min(secrecy, Secrecy.POSSIBLE)
            if is_secret(secrecy, text) and not (in_query and len(text) < 3):
                changes.append((span, MASK))
                text = ""
            else:
                changes.append((span, _redact_literal(text, redact_inner) if kind == "single" else redact_inner(text)))
        elif secrecy and sign == "=" and not in_query and (value := _bare_value(sql, token.start(), verb)):
            # Spark and Hive set options without quotes. Other statements may name a stored credential in this way.
            if is_secret(secrecy if verb == "set" else min(secrecy, Secrecy.POSSIBLE), value[0]):
                changes.append((value.span(), MASK if verb == "set" else f"'{MASK}'"))
            name, sign, done = "", "", value.end()
            continue
        if kind == "sign":
            if text == ";":
                verb, queries = "", [False]
            elif text == "(":
                queries.append(in_query)
            elif text == ")" and len(queries) > 1:
                queries.pop()
            sign = (sign + text)[:3]
        else:
            name, sign = text, ""
            if kind == "word":
                verb = verb or text.lower()
                queries[-1] = in_query or text.lower() in QUERY_WORDS
    return replaced(sql, changes)


def _secrecy(name: str, sign: str, in_query: bool) -> Secrecy:
    secrecy = secrecy_of(name)
    if sign == "," and "." in name and " " not in name:  # This is how a function sets an option.
        return min(secrecy, Secrecy.POSSIBLE) if secrecy == Secrecy.CERTAIN and name.islower() else Secrecy.NONE
    if sign not in ("=", "=>", ":=") and (in_query or sign not in ("", ":")):
        return Secrecy.NONE
    if in_query and secrecy != Secrecy.CERTAIN:
        return Secrecy.NONE
    return Secrecy.POSSIBLE if in_query and is_ordinary_word(name) else secrecy


def _bare_value(sql: str, start: int, verb: str) -> re.Match[str] | None:
    return (SET_VALUE if verb == "set" else BARE_VALUE).match(sql, start)


def _redact_literal(text: str, redact_inner: Callable[[str], str]) -> str:
    plain = text.replace("''", "'")
    if (redacted := redact_inner(plain)) == plain:
        return text
    return QUOTE_OR_ESCAPE.sub(lambda found: "''" if found[0] == "'" else found[0], redacted)
