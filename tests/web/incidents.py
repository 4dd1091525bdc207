"""Events for an incident of any width, and a way to read one part of its page."""

import html
import re
from datetime import timedelta

from tests.support.events import START, assertion, checked, dataset, event


def wide_fault(width, name="shop", start=START):
    """A job replaces a source, `width` marts are rebuilt from it, and on the second day the source's check fails."""
    source = f"{name}.raw.orders"
    for day, passes in enumerate((True, False)):
        then = start + timedelta(days=day)
        yield event(f"{name}.load", then, outputs=[source])
        yield event(
            f"{name}.check", then + timedelta(minutes=1), inputs=[checked(source, assertion("not_null", "id", passes))]
        )
        for n in range(width):
            mart = dataset(f"{name}.marts.mart_{n:03}", ownership={"owners": [{"name": f"team-{n % 6}"}]})
            sql = f"CREATE TABLE marts.mart_{n:03} AS SELECT * FROM raw.orders"
            yield event(f"{name}.build_{n:03}", then + timedelta(minutes=2), inputs=[source], outputs=[mart], sql=sql)


def part(page, id):
    """The words of the header, card or fold with this id."""
    start = re.search(rf'<(header|section|details)[^>]* id="{id}"[^>]*>', page)
    ending = r'<details class="fold"|</main>' if start[1] == "details" else f"</{start[1]}>"
    text = re.sub(r"</?(span|code|a|time|b)\b[^>]*>", "", re.split(ending, page[start.end() :])[0])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())
