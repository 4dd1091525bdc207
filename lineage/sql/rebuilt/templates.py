"""SQL with slots for the tables or columns that it reads. Whoever fills a slot decides what may be read."""

from collections.abc import Callable

MARK = "\0"  # No name or value in a query may hold this character.


def slot(name: object) -> str:
    return f"{MARK}{name}{MARK}"


def slots(template: str) -> list[str]:
    return template.split(MARK)[1::2]


def fill(template: str, value_of: Callable[[str], str]) -> str:
    parts = template.split(MARK)
    parts[1::2] = map(value_of, parts[1::2])
    return "".join(parts)


def operand(template: str) -> str:
    """Puts brackets round an expression, unless it is only a slot."""
    return template if [template] == list(map(slot, slots(template))) else f"({template})"
