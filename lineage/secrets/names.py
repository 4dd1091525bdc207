"""Judges from the name of a setting how likely it is that its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    NONE = 0
    POSSIBLE = 1  # The name has other uses, so only a value that looks random is a secret.
    LIKELY = 2  # The telling word is in the middle of the name, so a number or a very short value is no secret.
    CERTAIN = 3


# A word may end in one of these, as PGPASSWORD and authtoken do.
TELLING = (
    "password", "passwd", "pwd", "passphrase", "secret", "token", "credential", "credentials", "authorization",
)  # fmt: skip
TELLING_PAIRS = {("access", "signature"), ("azure", "sas")}
LOGINS = {"db", "database", "user", "admin", "root", "smtp", "ftp", "sftp", "mysql", "pg", "redis", "proxy"}
# These count only as the last word of a name.
AMBIGUOUS = {"pass", "auth", "cookie", "cookies", "passwords", "secrets", "tokens"}
# These words make a secret of the word "key" after them.
SECRET_KEYS = (
    "api", "access", "secret", "private", "account", "encryption", "signing", "license", "master", "shared",
    "subscription", "functions", "fernet", "auth", "ssh", "sas", "hmac",
)  # fmt: skip
AMBIGUOUS_KEYS = ("app", "application", "client", "consumer", "session", "service", "storage", "admin")
PLAIN_KEYS = {"primary", "foreign", "unique", "sort", "partition", "s", "object", "file", "cache", "public", "project"}
# After the telling word, one of these says that the value is about a secret, and is not the secret itself.
DESCRIBING = set(
    """
    age algorithm arn at backend budget changed class col column columns command cost count counts created date
    days dir enabled endpoint env error expiration expires expiry field fields file format helper id ids index issuer
    kind len length lifetime limit location manager method mode name names path policy prefix prompt provider rate
    ref region required reset rotation scope scopes seconds size source state status stdin symbol table time timeout
    ts ttl type updated uri url usage used user username var version
    """.split()  # noqa: SIM905
)
# Before the telling word, one of these makes the name a switch or a measure.
SWITCHING = {"no", "ask", "use", "has", "is", "skip", "require", "requires", "with", "max", "min", "num", "per", "null"}
# With one of these, the name is that of a check or a metric of a column.
MEASURING = {"null", "nulls", "unique", "count", "distinct", "missing", "duplicate"}

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
LONGEST = 200


def secrecy_of(name: str) -> Secrecy:
    return _secrecy(name[-LONGEST:])


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    words = [word.lower() for word in WORD.findall(name)]
    if not words or (words[-1] in DESCRIBING and "for" not in words):
        return Secrecy.NONE
    if words[-3:] == ["auth", "user", "info"]:  # A Kafka schema registry takes its user and password under this name.
        return Secrecy.CERTAIN
    found = Secrecy.NONE
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if before in SWITCHING:
            continue
        kind_of_key = (word.removesuffix("key") or before) if word.endswith("key") else ""
        if word.endswith(TELLING) or kind_of_key.endswith(SECRET_KEYS) or (before, word) in TELLING_PAIRS:
            if not after:
                return Secrecy.LIKELY if MEASURING.intersection(words) else Secrecy.CERTAIN
            # In a dotted name, what follows may be the name of an account, which can be any word.
            if after not in DESCRIBING or f"{word}.{after}." in name.lower():
                found = Secrecy.LIKELY
        elif not after and word == "pass" and before and (name.isupper() or before in LOGINS):
            return Secrecy.CERTAIN
        elif not after and (word in AMBIGUOUS or kind_of_key in AMBIGUOUS_KEYS):
            return max(found, Secrecy.POSSIBLE)
        elif not after and name.endswith("_KEY") and name.isupper() and before not in PLAIN_KEYS:
            return max(found, Secrecy.POSSIBLE)  # A variable such as STRIPE_KEY names only the service.
    return found


def secrecy_of_setting(name: str) -> Secrecy:
    """As `secrecy_of`, but a short `token` is more often a word or a currency, as in a partition `token=USDC`."""
    return Secrecy.LIKELY if name == "token" else secrecy_of(name)


def is_ordinary_word(name: str) -> bool:
    """Tells whether the name is also common in prose or as a column, where it marks no secret."""
    return name.lower().rpartition(".")[2] in ("token", "account_key", "subscription_key", "master_key")
