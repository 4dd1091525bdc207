"""Ids are hashed from natural keys, so they are the same on every installation and after every rebuild."""

from functools import lru_cache
from hashlib import blake2b


def make_id(*parts: object) -> int:
    text = "\x00".join(map(str, parts))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest()) >> 1


@lru_cache(maxsize=16384)
def job_id(namespace: str, name: str) -> int:
    return make_id("job", namespace, name)


@lru_cache(maxsize=4096)
def run_key(run_id: str) -> int:
    # A UUID is the same in either letter case. Any other id is taken as it is.
    return make_id("run", run_id.lower() if len(run_id) == 36 and run_id.count("-") == 4 else run_id)
