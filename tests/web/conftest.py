import html
import re

import pytest
from django.core.cache import cache

from tests.support.world import world  # noqa: F401


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()


@pytest.fixture
def read(sign_in):
    """`read(address)` is what an admin would read there, without its markup."""
    client = sign_in("admin", username="reader")

    def words(address, **query):
        reply = client.get(address, query, follow=True)
        assert reply.status_code == 200
        text = re.sub(r"</?(span|code|a|time|b)\b[^>]*>", "", reply.text.rpartition("<main")[2])
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())

    return words
