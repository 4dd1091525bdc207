"""Today's pass does not clear yesterday's bad partition; a rerun of that partition does."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from lineage.core.ids import make_id
from lineage.store.bulk import delete, onward, save, select
from observe.quality.models import BadPartition, Result
from observe.quality.state import DETAILS, OUTCOME_ORDER, VERDICTS, State, in_order, verdict_fields
from observe.quality.terms import CheckStatus


def update_bad_partitions(
    windows: Mapping[tuple[int, datetime], list[Any]], states: Mapping[int, State], severities: Mapping[int, str]
) -> None:
    """From each check's results since some time. Also gives a check the status of its worst partition."""
    stored: dict[int, dict[str, datetime]] = defaultdict(dict)
    for row in select(BadPartition, "quality_check_id partition at", "quality_check_id", [key for key, _ in windows]):
        stored[row.quality_check_id][row.partition] = row.at

    changed, cleared = [], []
    for (key, since), results in windows.items():
        bad = {partition: at for partition, at in stored[key].items() if at < since}
        for result in in_order(results) if bad or any(result.partition for result in results) else ():
            if result.outcome != "passed":
                bad |= {result.partition: result.at} if result.partition else {}
            elif result.partition:
                bad.pop(result.partition, None)
            else:  # a pass over the whole table covers every partition
                bad.clear()
        cleared += [make_id(key, partition) for partition in stored[key].keys() - bad.keys()]
        changed += [
            {"id": make_id(key, partition), "quality_check_id": key, "partition": partition, "at": at}
            for partition, at in bad.items()
            if stored[key].get(partition) != at
        ]
        if bad and key in states and states[key]["status"] != CheckStatus.RETIRED:
            _take_worst(states[key], bad, severities.get(key, ""))
    delete(BadPartition, "id", cleared)
    save(BadPartition, changed)


def bad_results(check_id: int, bad: Mapping[str, datetime]) -> list[Any]:
    """The result that each bad partition stands on, oldest first."""
    found = onward(Result, DETAILS, "quality_check_id", [(check_id, at) for at in set(bad.values())], 5, VERDICTS)
    rows = {row.partition: row for rows in found.values() for row in in_order(rows) if bad.get(row.partition) == row.at}
    return in_order(list(rows.values()))


def _take_worst(state: State, bad: Mapping[str, datetime], severity: str) -> None:
    newest = dict(sorted(bad.items(), key=lambda item: item[1])[-20:])
    worst = max(bad_results(state["id"], newest), key=lambda row: (OUTCOME_ORDER[row.outcome], row.at), default=None)
    if worst and OUTCOME_ORDER[worst.outcome] > OUTCOME_ORDER[state["status"]]:
        state.update(verdict_fields(worst, severity))
    state["failing_since"] = min(*bad.values(), state["failing_since"] or max(bad.values()))
