"""Tracks bad partitions. Today's pass does not clear yesterday's bad partition, but a rerun of that partition does."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

from lineage.core.ids import make_id
from lineage.store.bulk import delete, onward, save, select
from observe.quality.models import BadPartition
from observe.quality.rows import OUTCOME_ORDER, VERDICTS, BadPartitionRow, ResultDetailRow, VerdictRow, in_order
from observe.quality.state import CheckState, apply_result
from observe.quality.terms import CheckStatus

WHOLE_TABLE = ""


def cleared_by_pass(passed: str, partitions: Collection[str]) -> set[str]:
    """Returns those of `partitions` whose earlier verdicts are replaced by a pass on the partition `passed`.

    A pass on the whole table clears every partition. A pass on one partition clears that partition, and also a verdict
    with no partition, because it shows that the check can run.
    """
    if passed == WHOLE_TABLE:
        return set(partitions)
    return {partition for partition in (passed, WHOLE_TABLE) if partition in partitions}


def bad_partitions(check_ids: Collection[int]) -> defaultdict[int, dict[str, datetime]]:
    """Returns each check's bad partitions, with the time of the latest verdict on each."""
    found: defaultdict[int, dict[str, datetime]] = defaultdict(dict)
    for row in select(BadPartitionRow, "quality_check_id", check_ids):
        found[row.quality_check_id][row.partition] = row.at
    return found


def update_bad_partitions(
    windows: Mapping[tuple[int, datetime], list[VerdictRow]],
    states: Mapping[int, CheckState],
    severities: Mapping[int, str],
    retired: Mapping[int, Collection[str]],
) -> None:
    """Applies each check's verdicts since some time, and gives the check the status of its worst partition."""
    stored = bad_partitions([key for key, _ in windows])
    changed, cleared = [], []
    for (key, since), results in windows.items():
        bad = {partition: at for partition, at in stored[key].items() if at < since}
        for result in in_order(results) if bad or any(result.partition for result in results) else ():
            if result.outcome == "passed":
                for partition in cleared_by_pass(result.partition, bad):
                    del bad[partition]
            elif result.partition and result.partition not in retired[key]:
                bad[result.partition] = result.at
        cleared += [make_id(key, partition) for partition in stored[key].keys() - bad.keys()]
        changed += [
            {"id": make_id(key, partition), "quality_check_id": key, "partition": partition, "at": at}
            for partition, at in bad.items()
            if stored[key].get(partition) != at
        ]
        if bad and key in states and states[key].status != CheckStatus.RETIRED:
            _take_worst(states[key], bad, severities.get(key, ""))
    delete(BadPartition, "id", cleared)
    save(BadPartition, changed)


def bad_results(check_id: int, bad: Mapping[str, datetime]) -> list[ResultDetailRow]:
    """Returns the latest result of each of these bad partitions, oldest first."""
    found = onward(ResultDetailRow, "quality_check_id", [(check_id, at) for at in set(bad.values())], 5, VERDICTS)
    rows = {row.partition: row for rows in found.values() for row in in_order(rows) if bad.get(row.partition) == row.at}
    return in_order(rows.values())


def _take_worst(state: CheckState, bad: Mapping[str, datetime], severity_override: str) -> None:
    newest = dict(sorted(bad.items(), key=lambda item: item[1])[-20:])
    worst = max(bad_results(state.id, newest), key=lambda row: (OUTCOME_ORDER[row.outcome], row.at), default=None)
    if worst and OUTCOME_ORDER[worst.outcome] > OUTCOME_ORDER[state.status]:
        apply_result(state, worst, severity_override)
    state.failing_since = min(*bad.values(), state.failing_since or max(bad.values()))
