"""Takes secrets out of an event before it is stored. Redacting twice gives the same result as redacting once."""

import json
import re
from functools import lru_cache
from typing import Any

from lineage.secrets.commands import redact_arguments, redact_commands
from lineage.secrets.hints import may_hold_secrets
from lineage.secrets.names import Secrecy, secrecy_of, secrecy_of_setting
from lineage.secrets.settings import redact_settings
from lineage.secrets.shapes import redact_shapes
from lineage.secrets.sql import is_sql, redact_sql
from lineage.secrets.values import MASK, is_secret

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')

SQL_FIELDS = {"query", "sql", "statement", "compiled_code", "compiled_sql", "raw_code"}
PROSE_FIELDS = {"message", "stackTrace", "sourceCode"}
# The values under these keys are identifiers, so they are masked only if they plainly hold a secret.
NAME_FIELDS = {"name", "column", "field", "assertion", "runId", "identifier", "partition"}
PAIR_NAMES = ("name", "key", "Name", "Key", "ParameterKey")
PAIR_VALUES = {"value", "Value", "ParameterValue"}
# One secret can hide the form of the next, so a text that changed is searched again.
PASSES = 5

# Keys and the addresses of schemas recur in every event.
_short_text_has_hints = lru_cache(maxsize=4096)(may_hold_secrets)


def redact(value: Any, field: str = "") -> Any:
    """Redacts any JSON value. `field` is the key that it stands under."""
    if type(value) is str:
        return redact_text(value, field)
    if type(value) is list:
        redacted: Any = _redact_list(value, field)
    elif type(value) is dict:
        redacted = {redact_text(key, "name"): _redact_member(value, key, field) for key in value}
    else:
        return value
    return value if redacted == value else redacted  # What has no secret is shared, so a large event is not held twice.


def _redact_member(holder: dict[str, Any], key: str, field: str) -> Any:
    value = holder[key]
    if type(value) is not str:
        return redact(value, key)
    secrecy = Secrecy.NONE if field == "dimensions" else secrecy_of_setting(key)  # A partition's keys are columns.
    if key in PAIR_VALUES:
        # The environmentVariables facet gives each variable as {"name": …, "value": …}. A tag has that form too.
        names = [name for label in PAIR_NAMES if type(name := holder.get(label)) is str]
        secrecy = max(map(secrecy_of, names), default=min(secrecy_of(field), Secrecy.POSSIBLE))
        secrecy = min(secrecy, Secrecy.POSSIBLE) if field == "tags" else secrecy
        key = names[0] if names else key
    is_folder = key.endswith("PWD") and value.startswith("/")
    return MASK if is_secret(secrecy, value) and not is_folder else redact_text(value, key)


def _redact_list(items: list[Any], field: str) -> list[Any]:
    found = [redact(item, field) for item in items]
    for index, item in enumerate(found):
        # Spark lists its settings as pairs. A pair of columns or of tasks has the same form, but not the dots.
        if type(item) is list and len(item) == 2 and type(item[0]) is type(item[1]) is str:
            at_most = Secrecy.CERTAIN if item[0].count(".") > 2 else Secrecy.POSSIBLE
            found[index] = [item[0], MASK] if is_secret(min(secrecy_of(item[0]), at_most), item[1]) else item
    places = [index for index, item in enumerate(found) if type(item) is str]
    texts = [found[index] for index in places]
    if secrecy_of(field) == Secrecy.CERTAIN:
        texts = [MASK if is_secret(Secrecy.POSSIBLE, text) else text for text in texts]
    if len(texts) > 1:
        texts = redact_arguments(texts)
    for index, text in zip(places, texts, strict=True):
        found[index] = text
    return found


def redact_text(text: str, field: str = "") -> str:
    # PostgreSQL cannot hold a NUL in text, and UTF-8 cannot encode half of a surrogate pair.
    text = UNSTORABLE.sub("\ufffd", text)
    if len(text) < 6 or not (_short_text_has_hints if len(text) <= 200 else may_hold_secrets)(text.encode()):
        return text
    as_sql = field not in PROSE_FIELDS and is_sql(text, expected=field in SQL_FIELDS)
    at_most = Secrecy.POSSIBLE if field in NAME_FIELDS else Secrecy.CERTAIN

    def redact_plain(part: str) -> str:
        return redact_settings(redact_commands(part), at_most)

    for _ in range(PASSES):
        before, text = text, redact_shapes(text)
        text = redact_sql(text, redact_plain) if as_sql else redact_plain(text)
        if text == before:
            break
    return text


def redact_body(body: str) -> str:
    """Redacts text that is meant to be JSON, but may be broken or cut short."""
    return redact_text(JSON_STRING.sub(_redact_string, body), "message")


def _redact_string(found: re.Match[str]) -> str:
    for closing in ("", '"'):
        try:
            text = json.loads(found[0] + closing, strict=False)
        except ValueError:
            continue
        redacted = redact_text(text, "query")
        return found[0] if redacted == text else json.dumps(redacted, ensure_ascii=False).removesuffix(closing)
    return found[0]
