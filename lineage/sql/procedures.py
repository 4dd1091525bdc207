"""Finds the statements of a script, also inside procedures and blocks, which sqlglot reads only in part.

Such a script is cut into statements at its tokens, and each is parsed by itself. What stands between the statements
matters in two ways: it names variables, which are no columns, and it can make a statement conditional.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from lineage.sql.parsing import Node, parse, tokenize

WRITE = re.compile(
    r"\b(?:(?:insert|merge|replace|copy)\s+(?:(?:ignore|into|overwrite|table)\s+)+|(?<!for\s)(?<!do\s)update\s+(?!set\b)"
    r"|create\s+(?:\w+\s+){0,4}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?)([\w.#@$`\"\[\]-]+)",
    re.IGNORECASE,
)
PLAIN = (
    exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.MultitableInserts, exp.Drop, exp.Alter, exp.Pivot,
    exp.TruncateTable, exp.Cache, exp.Copy, exp.LoadData, exp.Transaction, exp.Commit, exp.Use, exp.Semicolon,
    exp.Grant, exp.Revoke, exp.Comment, exp.Analyze,
)  # fmt: skip
CHANGES = {"INSERT", "UPDATE", "DELETE", "MERGE"}
DEFINITIONS = {"CREATE", "DROP", "ALTER", "TRUNCATE"}
STARTS = {*CHANGES, *DEFINITIONS, "SELECT", "WITH", "REPLACE", "COPY"}
ROUTINES = {"PROCEDURE", "PROC", "FUNCTION", "TRIGGER", "TASK"}
BRANCHES = {"IF", "ELSE", "ELSIF", "ELSEIF", "WHEN", "CATCH"}
BEFORE_A_VARIABLE = {"DECLARE", "SET", "LET", "FOR", "INTO", "BEGIN", "THEN", "AS", "IS", "LOOP", "@", ",", ";"}
BEFORE_A_PARAMETER = {"(", ",", "IN", "OUT", "INOUT"}
BEFORE_CODE = {"AS", "DO", "EXECUTE", "EXEC", "IMMEDIATE", "SP_EXECUTESQL"}
# T-SQL needs no semicolons, so one of these words ends a statement too.
T_SQL_WORDS = {"BEGIN", "END", "ELSE", "IF", "WHILE", "DECLARE", "EXEC", "EXECUTE", "PRINT", "GO", "RETURN", "COMMIT"}
STRINGS = {TokenType.STRING, TokenType.NATIONAL_STRING, TokenType.RAW_STRING, TokenType.HEREDOC_STRING}
# These spell what sqlglot cannot parse in a way that it can, with the same lineage.
REWRITES = [
    (re.compile(r"^replace\b", re.IGNORECASE), "INSERT OR REPLACE"),
    (re.compile(r"(?<=[\s,])([\w.\[\]]++)\s*+([-+*/])="), r"\1 = \1 \2"),
    (re.compile(r"\bwith\s+(no\s+)?data$", re.IGNORECASE), ""),
]


class Variable(NamedTuple):
    name: str
    query: Node | None = None  # The variable is set to the result of this query.


class Unread(NamedTuple):
    table: str  # A statement that is not understood writes this table.


class Branch:
    """From here on, a statement may not have run."""


def statements(sql: str, dialect: str) -> list[Node]:
    """Lists the parsed statements in order, and among them each `Variable`, `Unread` and `Branch`."""
    trees = parse(sql, dialect)
    if trees and all(map(_is_plain, trees)):
        return trees
    return list(_Block(sql, dialect).read())


def _is_plain(tree: Node) -> bool:
    return isinstance(tree, PLAIN) or (isinstance(tree, exp.Create) and tree.kind not in ROUTINES)


class _Block:
    def __init__(self, sql: str, dialect: str, in_routine: bool = False) -> None:
        self.sql, self.dialect, self.in_routine = sql, dialect, in_routine
        self.tokens: list[Token] = tokenize(sql, dialect)
        quoted = (*STRINGS, TokenType.IDENTIFIER)
        # The empty words at the end are also what comes before the first word.
        self.words = ["" if one.token_type in quoted else one.text.upper() for one in self.tokens] + [""] * 8

    def read(self) -> Iterator[Node]:
        place, variable, fetching, words = 0, "", False, self.words
        while place < len(self.tokens):
            token, word, before, end = self.tokens[place], words[place], words[place - 1], place + 1
            if word in ("CREATE", "ALTER") and (kind := self._routine(place)):
                end = self._end(place)
                # A function that writes nothing, as one beside a query does, is passed over.
                if words[kind] != "FUNCTION" or "BEGIN" in words[kind:end] or WRITE.search(self._text(place, end)):
                    self.in_routine, end = True, kind + 1
            elif self._starts(place):
                end = self._end(place)
                yield from self._statement(self._text(place, end))
            elif word == "(":
                end = self._closing(place) + 1
                if variable and words[place + 1] in ("SELECT", "WITH"):
                    yield Variable(variable, (*parse(self._text(place, end), self.dialect), exp.Command())[0])
                elif variable and before == "TABLE":
                    yield from parse(f"CREATE TABLE @{variable} {self._text(place, end)}", self.dialect)
                elif self.in_routine and ROUTINES & set(words[max(place - 8, 0) : place]):
                    yield from (
                        Variable(self.tokens[at].text)
                        for at in range(place + 1, end - 1)
                        if words[at - 1] in BEFORE_A_PARAMETER
                    )
                else:
                    yield from unread(self._text(place, end))
            elif token.token_type in STRINGS:
                yield from self._string(place)
            elif word in BRANCHES and before != "END":
                variable = ""
                yield Branch()
            elif word == ";" or word in T_SQL_WORDS or word == "FETCH":
                variable, fetching = "", word == "FETCH"
            elif (before in BEFORE_A_VARIABLE and word not in BEFORE_A_VARIABLE and word.isidentifier()) or words[
                end
            ] == ":=":
                variable = token.text
                yield Variable(variable, exp.Command() if fetching else None)
            place = end

    def _string(self, place: int) -> Iterator[Node]:
        """Reads a string that may be code, as the body of a routine or dynamic SQL is."""
        token, before = self.tokens[place], self.words[place - 1]
        if (before in BEFORE_CODE or token.token_type != TokenType.STRING) and self.words[place + 1] not in ("||", "+"):
            yield from _Block(token.text, self.dialect, self.in_routine).read()
        else:
            yield from unread(token.text)

    def _statement(self, text: str) -> Iterator[Node]:
        trees = parse(text, self.dialect)
        for pattern, simpler in REWRITES:
            if not (trees and all(map(_is_plain, trees))) and pattern.search(text):
                trees = parse(text := pattern.sub(simpler, text), self.dialect)
        if not trees or not all(map(_is_plain, trees)):
            yield from unread(text)
        elif not self.in_routine or not isinstance(trees[0], exp.Query) or trees[0].find(exp.Into, exp.Parameter):
            yield from trees

    def _routine(self, place: int) -> int:
        """Finds the word PROCEDURE or its like, if the statement that begins here defines a routine."""
        for at in range(place + 1, min(place + 12, len(self.tokens))):
            if self.words[at] in ROUTINES or self.words[at] in ("TABLE", "VIEW", "INDEX", "SCHEMA", ";"):
                return at if self.words[at] in ROUTINES else 0
        return 0

    def _starts(self, place: int) -> bool:
        word, following = self.words[place], self.words[place + 1 : place + 4]
        if word == "WITH":
            return "RECURSIVE" in following or "(" in following[1:]
        if word in ("REPLACE", "COPY"):
            return following[0] != "("
        return word in STARTS and self.words[place - 1] not in ("AFTER", "BEFORE", "OF", "OR", "FOR", ",", "GRANT")

    def _end(self, start: int) -> int:
        place, cases, seen = start + 1, 0, {self.words[start]}
        while place < len(self.tokens) and (word := self.words[place]) != ";":
            if word == "CASE" or (cases and word == "END"):
                cases += 1 if word == "CASE" else -1
            elif self.dialect == "tsql" and not cases and self._begins_another(place, seen):
                break
            seen.add(word)
            place = (self._closing(place) if word == "(" else place) + 1
        return min(place, len(self.tokens))

    def _begins_another(self, place: int, seen: set[str]) -> bool:
        word, before = self.words[place], self.words[place - 1]
        has_rows = bool(seen & {"SELECT", "VALUES", "UPDATE", "DELETE", "MERGE"})
        if before in (".", "@", "THEN", "OR"):
            return False
        if word == "SELECT":
            return before not in ("UNION", "ALL", "EXCEPT", "INTERSECT", "AS") and (
                has_rows or not seen & {"INSERT", "WITH"}
            )
        if word in CHANGES:
            return before != "ON" and (has_rows or "WITH" not in seen or bool(seen & DEFINITIONS))
        if word == "SET":
            return before != "UPDATE" and ("SET" in seen or "UPDATE" not in seen)
        if word == "IF" and before in ("TABLE", "VIEW"):
            return False
        if word in ("EXEC", "EXECUTE") and "INSERT" in seen and not has_rows:
            return False
        return word in T_SQL_WORDS or (word in DEFINITIONS and self.words[place + 1] not in ("COLUMN", "CONSTRAINT"))

    def _closing(self, place: int) -> int:
        depth = 0
        for at in range(place, len(self.tokens)):
            depth += (self.words[at] == "(") - (self.words[at] == ")")
            if not depth or self.words[at + 1] == ";":
                return at
        return len(self.tokens) - 1

    def _text(self, start: int, end: int) -> str:
        return self.sql[self.tokens[start].start : self.tokens[end - 1].end + 1]


def unread(text: str) -> Iterator[Unread]:
    """Finds the tables that SQL seems to write, without parsing it."""
    return (Unread(re.sub(r'[`"\[\]]', "", name).lower()) for name in WRITE.findall(text))
