"""Finds the outputs that a run dropped, renamed, emptied or altered, and so did not deliver any data to."""

from lineage.events.datasets import column_key, previous_name, read_lifecycle
from lineage.events.facts import OutputFact, RunFact
from lineage.sql.upkeep import Upkeep, upkeep_only


def read_lifecycle_changes(run: RunFact) -> None:
    for mention in run.inputs.values():
        if read_lifecycle(mention) == "DROP" and mention.id not in run.outputs:
            run.outputs[mention.id] = OutputFact(mention)
    in_sql = upkeep_only(run.sql) if run.outputs else {}
    for output in list(run.outputs.values()):
        change = read_lifecycle(output.mention)
        if previous := previous_name(output.mention):
            run.add_input(previous.name)
            output.renamed_from = previous.name if previous.whole else None
        elif change == "DROP":
            output.drops = True
        elif change in ("TRUNCATE", "ALTER"):
            # A load that empties its table first can be reported as a TRUNCATE too.
            loads = change == "TRUNCATE" and any(key != output.mention.id for key in run.inputs)
            output.delivers = loads or bool(output.row_count)
        elif not output.row_count and (change or not output.mode):
            _read_upkeep(output, in_sql.get(column_key(output.mention.name.name.rpartition(".")[2])))


def _read_upkeep(output: OutputFact, upkeep: Upkeep | None) -> None:
    if upkeep == "drop":
        output.drops = True
    elif upkeep:
        output.delivers, output.mode = False, "replace" if upkeep == "empty" else "alter"
