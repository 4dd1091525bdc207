"""A loader and the tables that are built from it, with row counts and no checks."""

from tests.support.events import at, dataset, event

RAW, STAGED, MART = "db.raw.orders", "db.stg.orders", "db.marts.orders"
COLUMNS = {"id": "integer", "amount": "numeric"}


def usual(day):
    return 200 + day * 37 % 11


def day_of(day, rows=None, columns=COLUMNS, tables=(RAW, STAGED, MART), minute=0):
    """Gives one day's runs. Each table is a copy of the one before it."""
    events = []
    for step, name in enumerate(tables):
        sources = list(tables[:step][-1:])
        sql = f"CREATE TABLE {name} AS SELECT id, amount FROM {sources[0]}" if sources else None
        written = dataset(name, columns=columns, rows=usual(day) if rows is None else rows)
        events.append(event(f"build {name}", at(minute + 10 * step, day), inputs=sources, outputs=[written], sql=sql))
    return events


def history(days, **options):
    return [one for day in range(days) for one in day_of(day, **options)]


def learn(world, days=14, **options):
    """Imports the history, and leaves the clock just after the next day's runs are due."""
    world.jump(at(30, days))
    world.load(*history(days, **options))
