"""Makes checks at an incident's origin from what the pipeline says: its failed checks, and the keys that it matches."""

from collections.abc import Iterator

from django.utils import timezone

from lineage.events.labels.marks import code, quoted
from lineage.store.bulk import select
from lineage.store.models import Dataset
from observe.checks.past import TablePast, Terms, past_of
from observe.checks.prevention.fitting import Fit
from observe.checks.prevention.matching import Copies, Place, matched_keys
from observe.checks.queries import measured_table
from observe.incidents.models import Failure, Incident
from observe.quality.values import number
from observe.tracing.limits import possible_limits
from observe.tracing.rows import CheckRow
from observe.tracing.trace import last_failure

MOST_FAILURES, MOST_PAIRS = 5, 12
MOST_UNMATCHED = 0.5  # Two columns with more unmatched rows than this do not belong together.
SIDES = {">=": "min", "<=": "max"}


def from_failed_checks(incident: Incident, is_tried: bool = False) -> Iterator[Fit]:
    """Moves a failed check upstream, if its column is a copy of the origin's. This needs no connection.

    A check of nulls that will be tried also moves through expressions. They pass nulls on, but may make their own too.
    """
    origin, copies = incident.origin, Copies()
    failures = incident.failures.filter(kind=Failure.Kind.CHECK, retracted=False).order_by("started_at", "id")
    paths = {
        failure: one.path
        for failure in (failures[:MOST_FAILURES] if origin.dataset and origin.column else ())
        for one in failure.trace.candidates
        if one.dataset == origin.dataset and one.path[1:]
    }
    checks = {check.id: check for check in select(CheckRow, "id", [failure.subject for failure in paths])}
    copies.load({int(hop.dataset.id) for path in paths.values() for hop in path})
    for failure, (first, *_, end) in paths.items():
        if end.column and (check := checks.get(failure.subject)):
            chain = copies.chain((int(end.dataset.id), end.column), computed=is_tried and check.category == "nulls")
            if (int(first.dataset.id), origin.column) in chain:
                basis = f"It is the check {quoted(check)} of {code(end.dataset.name)}, whose column comes from here."
                for terms in _terms(check, end.column, failure):
                    yield Fit({"column": origin.column} | terms, basis)


def _terms(check: CheckRow, column: str, failure: Failure) -> Iterator[Terms]:
    if check.category in ("nulls", "uniqueness") and check.column:
        yield {"not_null" if check.category == "nulls" else "unique": True}
    category = "accepted_values" if check.category == "custom_sql" else check.category
    result = last_failure(check.id, failure.traced_at) if category in ("range", "accepted_values") else None
    # A name has lost the signs and the letter case of the arguments in it, so only the check's other parts are read.
    guesses = possible_limits(check._replace(name="", column=column, category=category), result) if result else []
    if guesses and guesses[0].values:
        yield {"one_of": list(guesses[0].values)}
    elif result and guesses and (len(guesses) == 1 or number(result.expected) is None):
        yield {SIDES[sign]: limit for sign, limit in guesses[0].bounds if sign in SIDES}


def from_matched_keys(incident: Incident, past: TablePast) -> Iterator[Fit]:
    """Gives the checks that the origin's keys are in another table, and that another table's keys are in the origin."""
    origin = incident.origin
    pairs = [pair for pair in matched_keys(incident, incident.dataset_id or 0) if origin.column in (None, pair[0][1])]
    tables = Dataset.objects.only("namespace", "name").in_bulk({place[0] for pair in pairs for place in pair})
    for own, other in pairs[:MOST_PAIRS]:
        measured = measured_table(other[0])
        theirs = measured and past_of(measured, timezone.now())
        if own[1] in past.columns and theirs and other[1] in theirs.columns:
            columns = {own: past.columns[own[1]], other: theirs.columns[other[1]]}
            # Where no column is blamed, only the rows that the origin lost can have left a key unmatched.
            ways = [((own, other), past.rows)] if origin.column else []
            for (child, parent), rows in (*ways, ((other, own), theirs.rows)):
                # The table that is referred to has more of the keys, and is the one in which they are unique if any is.
                if (
                    columns[parent].is_unique >= columns[child].is_unique
                    and columns[parent].distinct >= columns[child].distinct
                ):
                    yield _reference(child, parent, tables, rows)


def _reference(child: Place, parent: Place, tables: dict[int, Dataset], rows: Terms) -> Fit:
    dataset, references = ({"namespace": tables[key].namespace, "name": tables[key].name} for key, _ in (child, parent))
    terms = {"dataset": dataset, "column": child[1], "references": references, "references_column": parent[1]}
    basis = "The pipeline matches these two columns. No profile shows whether every key had a match before the fault."
    return Fit(terms | rows, basis, most_failing=MOST_UNMATCHED)
