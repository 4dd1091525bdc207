"""Words the Airflow commands that run a task again in exactly the wanted runs of its DAG."""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from lineage.events.attempts import Attempt
from lineage.events.facts import Address
from lineage.events.producers.reruns import Advice, Rerun
from lineage.events.values import mapping, moment, string

PLAIN_ID = re.compile(r"\w[\w.-]{0,249}")  # Airflow allows no other characters, and a leading "-" is an option.
VERSION = re.compile(r"(\d{1,3})\.(\d{1,3})")
MOST_CLEARS = 10
MOST_NAMED = 3


def read_address(attempt: Attempt) -> Address | None:
    facet = attempt.run_facet("airflow") or attempt.run_facet("airflowDagRun")
    dag_run, task = mapping(facet, "dagRun"), string(mapping(facet, "task").get("task_id"))
    dag, run_id, kind = (string(dag_run.get(key)) for key in ("dag_id", "run_id", "run_type"))
    if not (run_id and PLAIN_ID.fullmatch(dag)) or (attempt.run_facet("airflow") and not PLAIN_ID.fullmatch(task)):
        return None
    engine = attempt.run_facet("processing_engine")
    sent = VERSION.match(string(engine.get("version"))) if engine.get("name") == "Airflow" else None
    version = (int(sent[1]), int(sent[2])) if sent else (0, 0)
    date = moment(dag_run.get("logical_date") or dag_run.get("execution_date"))
    if date is None and version[0] == 2:  # Older providers leave the date out, but Airflow 2 makes the run id from it.
        date = moment(run_id.partition(f"{kind}__")[2])
    return Address(None, dag, task, run_id, date, kind in ("scheduled", "backfill"), version)


class Clear(NamedTuple):
    """What one `tasks clear` selects."""

    tasks: tuple[str, ...]  # This is empty for every task of the DAG.
    only_failed: bool
    first: str
    last: str


def advise(rerun: Rerun) -> Advice:
    return Advice(instead=_by_hand(rerun)) if _clears(rerun) is None else Advice(command_for([rerun]))


def command_for(reruns: Sequence[Rerun]) -> str | None:
    """Gives one line that runs these tasks of one DAG again. Upstream tasks come first, so that the others wait.

    Neighbours that need the same runs share a `tasks clear`, where the version of Airflow takes a regular expression.
    """
    address = reruns[0].address
    clears: list[Clear] = []
    for rerun in reruns:
        own = _clears(rerun) or []
        last_ones = clears[-len(own) :] if own and _takes_patterns(address) else []
        if (
            last_ones
            and [one[1:] for one in last_ones] == [one[1:] for one in own]
            and all(one.tasks for one in (*last_ones, *own))
        ):
            clears[-len(own) :] = [one._replace(tasks=(*one.tasks, rerun.address.task)) for one in last_ones]
        else:
            clears += own
    commands = [_clear_words(address, clear) for clear in dict.fromkeys(clears)]
    for first, last in dict.fromkeys(one.missed for one in reruns if one.missed and _clears(one) is not None):
        dates = first.isoformat(), last.isoformat()
        if address.version[0] == 2:
            commands.append(["dags", "backfill", address.dag, "-s", dates[0], "-e", dates[1]])
        elif address.version[0] > 2:
            commands.append(
                ["backfill", "create", "--dag-id", address.dag, "--from-date", dates[0], "--to-date", dates[1]]
            )
    return " && ".join(shlex.join(["airflow", *words]) for words in commands) or None


def _clear_words(address: Address, clear: Clear) -> list[str]:
    names = [re.escape(task) for task in dict.fromkeys(clear.tasks)]
    pattern = f"^({'|'.join(names)})$" if names[1:] else f"^{''.join(names)}$"
    tasks = ["-t", pattern if _takes_patterns(address) else clear.tasks[0]] if clear.tasks else []
    state = ["--only-failed"] * clear.only_failed
    return ["tasks", "clear", address.dag, *tasks, *state, "-s", clear.first, "-e", clear.last]


def _clears(rerun: Rerun) -> list[Clear] | None:
    """Lists the clears for one task, or returns None if task patterns and date ranges cannot be exact."""
    if not rerun.wanted:
        return []
    wanted = {one.address.dag_run: one.address.logical_date for one in rerun.wanted}
    tasks, only_failed = (rerun.address.task,) if rerun.address.task else (), False
    dated = [date for date in wanted.values() if date]
    if not _can_select(rerun) or len(dated) < len(wanted):
        return None
    # No option picks one index of a mapped task, or one task of a failed DAG, except by its state.
    if not rerun.address.task or any(one.map_index is not None for one in rerun.wanted):
        if not any(one.completed for one in rerun.wanted):
            only_failed = True
        elif min(dated) < rerun.known_from or any(one.address.dag_run in wanted for one in rerun.others):
            return None
    known = {one.address.dag_run: one.address.logical_date for one in rerun.others} | wanted
    dates = sorted((date, dag_run in wanted) for dag_run, date in known.items() if date)
    ranges = []
    # Runs share a range only where no other run can lie between them.
    for (is_wanted, _), group in groupby(dates, lambda pair: (pair[1], min(pair[0], rerun.known_from))):
        if is_wanted:
            ends = [date.isoformat() for date, _ in group]
            ranges.append(Clear(tasks, only_failed, ends[0], ends[-1]))
    is_uncertain = rerun.address.version[0] == 2 and not all(known.values())  # An undated run may be in a range.
    return None if len(ranges) > MOST_CLEARS or (is_uncertain and len(ranges) < len(wanted)) else ranges


def _takes_patterns(address: Address) -> bool:
    """`-t` takes a regular expression, except from Airflow 3.0 to 3.3, where it matches any part of a task id."""
    return address.version[0] == 2 or address.version >= (3, 4)


def _can_select(rerun: Rerun) -> bool:
    """Tells whether an option selects this task and no other."""
    task = rerun.address.task
    if not task or _takes_patterns(rerun.address):
        return True
    matched = [other for other in mapping(rerun.dag_facet, "tasks") if task in other]
    return rerun.address.version[0] == 3 and matched == [task]


def _by_hand(rerun: Rerun) -> str:
    indexes: dict[str, list[str]] = {one.address.dag_run: [] for one in rerun.wanted}
    for one in rerun.wanted:
        indexes[one.address.dag_run] += [] if one.map_index is None else [str(one.map_index)]
    runs = [f"`{run}`" + (f" (map index {', '.join(own)})" if own else "") for run, own in indexes.items()]
    listed = ", ".join(runs) if len(runs) <= MOST_NAMED else f"{runs[0]} to {runs[-1]} ({len(runs):,} in all)"
    what = f"the task `{rerun.address.task}`" if rerun.address.task else "the failed tasks"
    return (
        f"No Airflow command selects exactly that. On the page of the DAG `{rerun.address.dag}`, clear {what}, "
        f"without downstream tasks, in the {'run' if len(runs) == 1 else 'runs'} {listed}."
    )
