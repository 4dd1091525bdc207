"""Finds secrets that follow their name: in shell, YAML, headers, connection strings, source code and printed maps."""

import re

from lineage.secrets.names import Secrecy, is_ordinary_word, secrecy_of, secrecy_of_setting
from lineage.secrets.values import MASK, Span, is_secret, quoted_at, replaced

NAME = re.compile(
    r"(?<![\w.-])(?=[\w.-]*?(?:pass|pwd|secret|token|credential|auth|key|cookie|sig|sas))(?:[\w.]|-(?!>))++",
    re.IGNORECASE,
)
_QUOTE = r"""\\{0,7}+["'`]"""
_GAP = r"(?:[ \t]|\\\r?\n)*+"
# This is what stands between a name and its value. In a pair, the value has a label of its own.
BETWEEN = re.compile(
    rf"""(?P<quote>{_QUOTE}\]?)?(?:
        (?P<pair>(?:,|</\w++>)?\s{{0,80}}+(?:{_QUOTE}|<)?(?:Parameter)?[vV]alue(?:{_QUOTE})?[ ]?[:=>])
      | (?P<gap>{_GAP})(?::[ ]str[ ](?==))?(?P<sign>=>|:=|->(?!>)|=(?!=)|:(?!:)|,|>)?
    )(?P<space>{_GAP})""",
    re.VERBOSE,
)
# Punctuation ends a value only where something else plainly follows it, since a password may hold any character.
BARE = re.compile(
    r"""(?:[^\s"'`\\;&,)\]}<]
      | [;&,](?![\s"'(&]|$|[\w.-]{1,80}+(?:[ ]\w{1,20}+){0,2}[ ]?(?:=|->))
      | [)\]}](?=[\w!#$%*+@^~-]) | <(?!/) | \\(?![\\"'\r\n]|$) | ["'](?=\w++(?:\s|$))
    )++""",
    re.VERBOSE,
)
OPENS_QUOTE = re.compile(r"""[bfrEN]?\\{0,7}+["']""")
BRACED = re.compile(r"""\{(?![\s"'{])(?:[^{}\n]|\}\})*+\}""")  # ODBC quotes a value in this way.
REST_OF_LINE = re.compile(r"(?:[^\r\n ]|[ ](?![ ]?#))*+")
REST_OF_HEADER = re.compile(r"""[^\r\n"'\\]*+""")
REST_OF_FIELD = re.compile(r"""[^\r\n"';]{1,200}+(?=;)""")
ELEMENT = re.compile(r"[^<\n]*+(?=</)")
BLOCK = re.compile(r"[|>][-+]?\r?\n(?P<indent>[ \t]++)(?P<lines>[^\n]*+(?:\n(?P=indent)[^\n]*+)*+)")
SCHEME = re.compile(r"(?:Bearer|Basic|Token|ApiKey|Api-Key|Key|Negotiate|NTLM|OAuth|SSWS|Splunk)[ ]++", re.IGNORECASE)
# These begin code or a nested structure, which is searched in its turn.
CODE = re.compile(r"[(\[{`]|\$[({]|<<|\\[wdS]|[a-z_][\w.]{0,80}+[(\[]")
COLUMN = re.compile(r"[A-Za-z_]\w{0,60}+(?:\.[A-Za-z_]\w{0,60}+){1,3}+(?![\w.])")
MORE_WORDS = re.compile(r"[A-Za-z]{1,20}+[ ][A-Za-z]{1,20}+(?![=:])")

# These are searched for in the few characters before a name.
LINE_START = re.compile(r"\n[-+ \t]*+$")
AFTER_WORD = re.compile(r"\w[ ]$")
AFTER_CONDITION = re.compile(r"\b(?:on|and|or|where|when)\s++\(?$", re.IGNORECASE)
AFTER_COMMAND = re.compile(r"\b(?:set|setenv|ENV|login[ ]\S++)[ ]$")
OPENS_SETTER = re.compile(r"""(?:option|set|config|put|Property|[hH]eader|setdefault)\(\\*+["']$""")
OPENS_TUPLE = re.compile(r"""[(\[]\\*+["']?$""")
OPENS_COLUMNS = re.compile(r"""(?:\w[ ]|[a-z_]{3}(?<!rray)(?<!List)(?<!ffer)|=)\($""")


def redact_settings(text: str, at_most: Secrecy = Secrecy.CERTAIN) -> str:
    changes, done = [], 0
    while name := NAME.search(text, done):
        done = name.end()
        before = ("\n" if name.start() <= 40 else "") + text[max(0, name.start() - 40) : name.start()]
        if not (secrecy := _secrecy(name[0], before)):
            continue
        between = BETWEEN.match(text, done)
        assert between
        if (secrecy := min(secrecy, at_most, _allowed(name[0], before, between))) and (
            span := _value(name[0], before, between)
        ):
            value = text[span[0] : span[1]]
            if not is_secret(secrecy, value) or (name[0].endswith("PWD") and value.startswith("/")):
                # A value that is no secret may hold other settings. Searching it on its own keeps the search linear.
                value = redact_settings(value, at_most) if len(value) < 300 else value
            else:
                value = MASK
            changes.append((span, value))
            done = span[1]
    return replaced(text, changes)


def _secrecy(name: str, before: str) -> Secrecy:
    lowered = name.lower()
    if before.endswith("/") or (before.endswith(":") and ":" in before[-20:-1].rpartition(" ")[2]):
        return Secrecy.NONE  # It is a partition folder, or part of a name such as an ARN.
    if lowered.endswith(("sig", "signature")) and before.endswith(("?", "&", ";")):
        return Secrecy.CERTAIN
    if lowered == "key" and before.endswith(("?", "&")):
        return Secrecy.POSSIBLE
    if lowered == "key" and AFTER_WORD.search(before):
        return secrecy_of(f"{before.split()[-1]} key")
    if lowered in ("--pass", "-pass"):
        return Secrecy.CERTAIN
    return secrecy_of_setting(name)


def _allowed(name: str, before: str, between: re.Match[str]) -> Secrecy:
    """Gives the highest secrecy that the syntax around a name supports. Prose and column lists look like settings."""
    text, start, sign = between.string, between.end(), between["sign"]
    quoted, doubtful = bool(OPENS_QUOTE.match(text, start)), Secrecy.POSSIBLE
    if between["pair"]:
        return Secrecy.LIKELY
    if name.startswith("-") and sign in (None, ","):
        given = (between["gap"] or sign) and not text.startswith(("-", '"-', "'-", "|", "&", "<"), start)
        return Secrecy.CERTAIN if given and (quoted or not sign) else Secrecy.NONE
    if sign == ",":
        if OPENS_SETTER.search(before):
            return Secrecy.CERTAIN
        if not OPENS_TUPLE.search(before) or bool(between["quote"]) != quoted:
            return Secrecy.NONE
        printed = not quoted and not between["space"] and not OPENS_COLUMNS.search(before)
        return Secrecy.CERTAIN if printed or name.count(".") > 1 else doubtful
    if sign == ">":
        return Secrecy.CERTAIN if before.endswith("<") else Secrecy.NONE
    if not sign:
        if not between["gap"]:
            return Secrecy.NONE
        if quoted and not text.startswith((" ", ",", ")"), start + 1):
            return doubtful if is_ordinary_word(name) or between["quote"] else Secrecy.CERTAIN
        if name.count(".") > 1 and LINE_START.search(before):  # This is the form of spark-defaults.conf.
            return doubtful if MORE_WORDS.match(text, start) else Secrecy.CERTAIN
        return doubtful if AFTER_COMMAND.search(before) else Secrecy.NONE
    if quoted or (LINE_START.search(before) and (between["space"] or sign != ":")):
        return Secrecy.CERTAIN
    if sign == ":" and not between["space"]:
        return Secrecy.CERTAIN if "-" in name else doubtful
    if sign == ":" and AFTER_WORD.search(before) and not SCHEME.match(text, start):
        return doubtful if is_ordinary_word(name) or MORE_WORDS.match(text, start) else Secrecy.CERTAIN
    return doubtful if sign == "=" and between["gap"] and not before.endswith(";") else Secrecy.CERTAIN


def _value(name: str, before: str, between: re.Match[str]) -> Span | None:
    text, start, sign = between.string, between.end(), between["sign"] or (between["pair"] or " ")[-1]
    if span := quoted_at(text, start):
        return span
    if sign == ":" and (block := BLOCK.match(text, start)):
        return block.span("lines")
    if scheme := SCHEME.match(text, start):
        start = scheme.end()
    if sign == "=" and (braced := BRACED.match(text, start)):
        return braced.span()
    if CODE.match(text, start) or (between["quote"] and sign == ":" and text[start : start + 1].isdigit()):
        return None
    if (column := COLUMN.match(text, start)) and (
        AFTER_CONDITION.search(before) or secrecy_of(column[0].rpartition(".")[2]) == Secrecy.CERTAIN
    ):
        return None
    if sign == ">":
        found = ELEMENT.match(text, start)
    elif sign == ":" and name.lower().endswith(("cookie", "authorization")) and not scheme:
        found = REST_OF_HEADER.match(text, start)
    elif between["space"] and sign in (":", "=") and LINE_START.search(before) and not between["quote"]:
        found = REST_OF_LINE.match(text, start)
    elif sign == "=" and between["space"] and not between["gap"]:
        return None  # The setting is empty, and the next word begins another setting.
    else:
        in_connection_string = sign == "=" and before.endswith(";")
        found = (in_connection_string and REST_OF_FIELD.match(text, start)) or BARE.match(text, start)
    return found.span() if found else None
