"""Picks what an incident's page says of its repair plan."""

from collections.abc import Iterable

from lineage.events.labels.marks import words
from lineage.events.producers.dbt_reruns import FULL_REFRESH
from observe.common.urls import page_path
from observe.incidents.repair.plan import RepairPlan, RepairStep
from observe.web.common.wording import link_key


def steps_for_a_person(plan: RepairPlan) -> list[RepairStep]:
    """Lists the steps that are left, and that running the plan's commands may not be enough for.

    The plan's first step says how to put the cause right. A later step counts if it has no command, or if its table
    may keep bad rows that its command does not replace.
    """
    return [step for step in plan.left if step is plan.steps[0] or not _is_done_by_command(step)]


def _is_done_by_command(step: RepairStep) -> bool:
    if not step.command:
        return False
    return step.keeps_bad_rows is False or set(FULL_REFRESH) <= set(step.command.split())


def links_of_steps(steps: Iterable[RepairStep]) -> dict[str, str]:
    named = [(page, ref) for step in steps for page, ref in (("job", step.job), ("dataset", step.dataset))]
    return {link_key(words(ref)): page_path(page, ref.id) for page, ref in named if ref}
