"""The ways in which a failure or an incident can end. Only a recovery means that the data is good again."""

from django.db import models

from lineage.events.labels.marks import capital


class Ending(models.TextChoices):
    """These include the endings of an anomaly, under the same values. Each label fits on a badge."""

    RECOVERED = "recovered"
    RETIRED = "retired"
    DROPPED = "dropped", "Table dropped"
    QUIET = "quiet", "Not reported"
    LOWERED = "lowered", "Now info"
    NEW_NORMAL = "new_normal", "New normal"
    EXPECTED = "expected"
    DORMANT = "dormant"
    SWITCHED_OFF = "switched_off", "Switched off"
    PAUSED = "paused", "SLA paused"
    EDITED = "edited", "SLA edited"
    DELETED = "deleted", "SLA deleted"
    AGED_OUT = "aged_out", "Aged out"
    BY_HAND = "by_hand", "Closed by hand"  # Only an incident can be closed by hand or withdrawn.
    WITHDRAWN = "withdrawn"


SENTENCES = {
    Ending.RECOVERED: "{name} recovered{place}.",
    Ending.RETIRED: "The check {name}{place} was retired{by} before it had passed again.",
    Ending.DROPPED: "The check {name}{place} never passed again, and its table was dropped.",
    Ending.QUIET: "The check {name}{place} never passed again, and is no longer reported.",
    Ending.LOWERED: "The check {name}{place} had not passed again when its severity was lowered to info{by}.",
    Ending.NEW_NORMAL: "The {name} anomaly{place} became the new normal.",
    Ending.EXPECTED: "The {name} anomaly{place} was marked as expected{by}.",
    Ending.DORMANT: "The {name} anomaly{place} ended because nothing more was reported.",
    Ending.SWITCHED_OFF: "The {name} anomaly{place} ended because its monitor was switched off{by}.",
    Ending.PAUSED: "The SLA {name} was paused{by} while it was missed.",
    Ending.EDITED: "The SLA {name} was given new terms{by} while it was missed.",
    Ending.DELETED: "The SLA {name} was deleted{by} while it was missed.",
    Ending.AGED_OUT: "The failed results of the SLA {name} are too old to count, and no pass has followed them.",
    Ending.WITHDRAWN: "Later events showed that this was no failure.",
}
# Each of these completes "This incident was closed: ".
REASONS = {
    Ending.RETIRED: "a failing check was retired{by}",
    Ending.DROPPED: "the table of a failing check was dropped",
    Ending.QUIET: "a failing check is no longer reported",
    Ending.LOWERED: "the severity of a failing check was lowered to info{by}",
    Ending.NEW_NORMAL: "an anomaly was taken as the new normal{by}",
    Ending.EXPECTED: "an anomaly was marked as expected{by}",
    Ending.DORMANT: "a monitor went dormant, because nothing more was reported",
    Ending.SWITCHED_OFF: "a monitor was switched off{by}",
    Ending.PAUSED: "a missed SLA was paused{by}",
    Ending.EDITED: "a missed SLA was given new terms{by}",
    Ending.DELETED: "a missed SLA was deleted{by}",
    Ending.AGED_OUT: "the failed results of an SLA grew too old to count",
    Ending.BY_HAND: "it was dismissed{by} while it still failed",
    Ending.WITHDRAWN: "later events showed that it was no failure",
}


def closing_reason(ending: str, by: str) -> str:
    return REASONS[Ending(ending)].format(by=f" by {by}" if by else "")


def ending_sentence(ending: str, by: str = "", name: str = "", place: str = "") -> str:
    """`name` stands for the check, job, SLA or monitor. `by` is the person who ended it, if anyone did."""
    if ending == Ending.NEW_NORMAL and by:
        return f"The {name} anomaly{place} was marked as the new normal by {by}."
    return capital(SENTENCES[Ending(ending)].format(name=name, place=place, by=f" by {by}" if by else ""))
