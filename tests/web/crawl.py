"""Finds the pages by following links, so that a new page is tested as soon as anything links to it."""

import html
import re
from collections import Counter, deque
from urllib.parse import parse_qsl, urljoin, urlsplit

# What scripts and forms ask for, or people type, and so no link leads to.
UNLINKED = [
    "/settings/",
    "/search/?q=shop",
    "/search/?q=extra&brief=1",
    "/search/?q=not_null",
    "/lineage/?jobs=1",
    "/lineage/?group=dag&jobs=1",
    "/lineage/?group=namespace",
    "/lineage/?at=2199-01-01T00:00&jobs=1",
    "/lineage/find/?find=hub",
]


def shape(address):
    """Addresses of one shape are the same page about different things."""
    parts = urlsplit(address)
    keys = sorted(f"{key}={value}" if key == "tab" else key for key, value in parse_qsl(parts.query))
    return re.sub(r"\d+", "N", parts.path), *keys


def crawl(get, each, first=()):
    """The text of up to `each` pages of every shape, by address. `get` returns the text at an address."""
    queue, pages, shapes = deque([*first, "/", *UNLINKED]), {}, Counter()
    while queue:
        address = queue.popleft()
        if address in pages or shapes[shape(address)] >= each:
            continue
        shapes[shape(address)] += 1
        text = pages[address] = get(address)
        links = [
            urljoin(address, html.unescape(link).partition("#")[0])
            for link in re.findall(r'<a [^>]*href="([^":#]+|[/?][^"]*)"', text)
        ]
        # Only a page's own filters: their combinations would never end.
        queue += [
            link for link in links if not urlsplit(address).query or urlsplit(link).path != urlsplit(address).path
        ]
        for node in re.findall(r'data-node="(\d+)"', text):
            queue += [f"/lineage/panel/{node}/", f"/lineage/?open={node}"]
    return pages


def one_of_each(pages):
    """An address for each page and tab, leaving out filters and fragments."""
    kinds = {}
    for address, text in pages.items():
        if "<main" in text:
            path, *keys = shape(address)
            kinds.setdefault((path, *(key for key in keys if key.startswith("tab="))), address)
    return list(kinds.values())
