"""Takes secrets out of an event before it is stored. Redacting twice gives the same result as redacting once."""

import re
from typing import Any

MASK = "[redacted]"

# A key is secret if its last words are one of these, in any case and with any separator: db_password, apiKey.
SECRET_KEYS = (
    "password", "passwd", "pwd", "passphrase", "secret", "token", "api_key", "access_key", "secret_key", "private_key",
    "account_key", "credential", "credentials", "authorization",
)  # fmt: skip
_KEY = "|".join(key.replace("_", "[-_. ]?") for key in SECRET_KEYS)
SECRET_KEY = re.compile(rf"(?:^|[^a-z0-9])(?:{_KEY}|pgpassword)$")
CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")

_PREFIX = r"(?<![\w-])(?:[\w-]{0,40}[_-]|pg)?"
# These names mark a secret in `password=…`, but not in a join such as `a.password=b.password`.
_ASSIGNED = "password|passwd|pwd|secret|secret_access_key|api_key"
_QUOTED = r"'(?:[^']|'')*+'"
# In each pattern, group 1 is kept and the rest of the match is the secret.
BARE_SECRETS = [
    re.compile(r"(://[^\s/:@'\"]*+:)[^\s/'\"]{1,500}(?=@)"),
    re.compile(rf"([?&;](?:[\w-]{{0,40}}[_-])?(?:{_KEY}|sig|signature)=)[^\s&;'\"]++", re.IGNORECASE),
    re.compile(rf"({_PREFIX}(?:{_ASSIGNED})=)(?!\w+\.\w*(?:{_ASSIGNED})\b)[^\s&;'\"),]++", re.IGNORECASE),
    re.compile(r"(\bBearer |\bAuthorization: Basic )[\w.~+/=-]{8,}+"),
    re.compile(r"()observe_[A-Za-z0-9]{40}"),
]
QUOTED_SECRETS = [
    re.compile(
        rf"(\b(?:password|identified\s++by|credentials|secret|secret_access_key|session_token)\s++){_QUOTED}", re.I
    ),
    re.compile(rf"({_PREFIX}(?:{_KEY})['\"]?\s*+(?:=>?|:)\s*+){_QUOTED}", re.IGNORECASE),
]
DOUBLE_QUOTED_SECRET = re.compile(rf"({_PREFIX}(?:{_KEY})(?:\"\s*+:\s*+|=))\"(?:[^\"\\]|\\.)*+\"", re.IGNORECASE)

# No pattern above can match without one of these hints. Most events have none, and so skip the patterns.
HINTS = (
    b"passw", b"pwd", b"passphrase", b"secret", b"token", b"credential", b"authorization", b"identified", b"bearer ",
    b"observe_", b"sig=", b"signature=", b"\\u0000",
)  # fmt: skip
KEY_OR_USER_HINT = re.compile(rb"(?:api|access|private|account)[-_. ]?key|://[^\s/:@\"]*+:[^\s/\"]{1,500}@")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def may_hold_secrets(encoded: bytes) -> bool:
    lowered = encoded.lower()
    if any(hint in lowered for hint in HINTS):
        return True
    keys = lowered.count(b"key") > lowered.count(b'"key"')
    return (keys or b"@" in lowered) and bool(KEY_OR_USER_HINT.search(lowered))


def redact(value: Any) -> Any:
    if type(value) is str:
        return redact_text(value)
    if type(value) is list:
        return [redact(item) for item in value]
    if type(value) is dict:
        # The environmentVariables facet gives each variable as {"name": …, "value": …}.
        variable = value.keys() == {"name", "value"} and type(value["name"]) is str and is_secret_key(value["name"])
        return {
            redact_text(key): MASK if _is_secret(key, item, variable) else redact(item) for key, item in value.items()
        }
    return value


def _is_secret(key: str, item: object, variable: bool) -> bool:
    return type(item) is str and item != "" and (key == "value" if variable else is_secret_key(key))


def is_secret_key(key: str) -> bool:
    return bool(SECRET_KEY.search(CAMEL_CASE.sub("_", key[-60:]).lower()))


def redact_text(text: str) -> str:
    # PostgreSQL cannot hold a NUL in text, and UTF-8 cannot encode half of a surrogate pair.
    text = UNSTORABLE.sub("\ufffd", text)
    if len(text) < 6 or not may_hold_secrets(text.encode()):
        return text
    for pattern in QUOTED_SECRETS:
        text = pattern.sub(rf"\1'{MASK}'", text)
    text = DOUBLE_QUOTED_SECRET.sub(rf'\1"{MASK}"', text)
    for pattern in BARE_SECRETS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
