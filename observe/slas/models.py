from collections.abc import Iterable
from datetime import timedelta
from zoneinfo import ZoneInfo

import msgspec
from django.db import models

from lineage.core.names import DatasetName
from observe.common.durations import format_duration
from observe.common.schedule import Schedule
from observe.common.urls import page_path
from observe.incidents.endings import Ending, closing_reason
from observe.scope.environments.models import PRODUCT_OR_SUBJECT
from observe.scope.products.models import Product
from observe.slas.forecast import Forecast


class Sla(models.Model):
    """A promise about a dataset, a job or a product. Change SLAs through `observe.slas.changes`."""

    ENVIRONMENT_KEY = PRODUCT_OR_SUBJECT

    class Kind(models.TextChoices):
        DEADLINE = "deadline"
        FRESHNESS = "freshness"
        DURATION = "duration"
        QUALITY = "quality"

    class On(models.TextChoices):
        DATASET = "dataset"
        JOB = "job"
        PRODUCT = "product", "Data product"

    class State(models.TextChoices):
        PENDING = "pending"
        MET = "met"
        AT_RISK = "at_risk", "At risk"
        MISSED = "missed"
        PAUSED = "paused"

    name = models.CharField(max_length=200, unique=True)
    description = models.TextField(blank=True)
    owner = models.CharField(max_length=254, blank=True)
    on = models.TextField(choices=On)
    subject = models.BigIntegerField(null=True, db_index=True, help_text="A dataset's name id, or a job's id.")
    subject_namespace = models.TextField(default="")
    subject_name = models.TextField(default="")
    product = models.ForeignKey(Product, models.PROTECT, null=True, related_name="slas")

    kind = models.TextField(choices=Kind)
    cron = models.TextField(default="")
    zone = models.TextField(default="UTC")
    limit = models.DurationField(null=True, help_text="The greatest age, or the longest run.")
    window = models.DurationField(null=True, help_text="How far a deadline or a share of checks looks back.")
    target = models.FloatField(null=True, help_text="The share of checks that must pass, in percent.")
    require_checks = models.BooleanField(default=True)
    warn_early = models.BooleanField(default=True)
    paused = models.BooleanField(default=False)

    state = models.TextField(choices=State, default=State.PENDING)
    reason = models.TextField(default="", help_text="Why it is in that state; names stand between backticks.")
    since = models.DateTimeField(help_text="When its present terms began to apply.")
    changed_by = models.TextField(db_default="", default="", help_text="Who gave it those terms.")
    carried_from = models.DateTimeField(
        null=True, help_text="Set where it was missed when they began: what was owed from this time on is still owed."
    )
    judged_until = models.DateTimeField()
    pruned_before = models.DateTimeField(null=True, help_text="Its events from before this time may be gone.")
    due_at = models.DateTimeField(null=True, db_index=True, help_text="When the clock alone can change its state.")
    deadline = models.DateTimeField(null=True, help_text="The next one that is still to be met.")
    forecast_at = models.DateTimeField(null=True, db_index=True, help_text="When to forecast it again.")
    outlook = models.JSONField(null=True, help_text="See `forecast`.")
    warned_for = models.DateTimeField(null=True, help_text="The last deadline that a warning went out for.")
    recent = models.TextField(
        default="", help_text="Up to 100 periods of its kind, oldest first: m for met, x for missed."
    )
    revision = models.IntegerField(default=0, help_text="Rises with each change, so that only one worker makes it.")

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return page_path("sla", self.id)

    def dataset_names(self) -> dict[int, DatasetName]:
        """Returns the datasets that the SLA covers, by the id of their name. An SLA on a job has none."""
        if self.product:
            return self.product.dataset_names()
        name = DatasetName(self.subject_namespace, self.subject_name)
        return {name.id: name} if self.on == Sla.On.DATASET else {}

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.cron, ZoneInfo(self.zone), self.window)

    @property
    def forecast(self) -> Forecast | None:
        return msgspec.convert(self.outlook, Forecast | None)

    @property
    def hit_rate(self) -> float | None:
        return hit_rate([self])

    @property
    def about(self) -> str:
        return self.product.name if self.product else self.subject_name

    @property
    def promise(self) -> str:
        match self.kind:
            case Sla.Kind.DEADLINE:
                return f"Delivered {self.schedule.words}"
            case Sla.Kind.FRESHNESS:
                return f"Never older than {format_duration(self.limit)}"
            case Sla.Kind.DURATION:
                return f"Each run ends within {format_duration(self.limit)}"
        return f"At least {self.target:g}% of checks pass over {format_duration(self.window)}"


def hit_rate(slas: Iterable[Sla]) -> float | None:
    """Returns the share of these SLAs' latest periods that were met, or None if they have none."""
    verdicts = "".join(sla.recent for sla in slas)
    return verdicts.count("m") / len(verdicts) if verdicts else None


class Period(models.Model):
    """The verdict on one deadline or one run. For freshness and quality, it is the verdict on one day."""

    sla = models.ForeignKey(Sla, models.CASCADE, related_name="periods", db_index=False)
    kind = models.TextField(choices=Sla.Kind, help_text="That of the SLA at the time.")
    at = models.DateTimeField(help_text="The deadline, or the start of the day.")
    run_id = models.BigIntegerField(default=0)
    day = models.DateField(help_text="In the SLA's zone.")
    met = models.BooleanField()
    delivered_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sla", "at", "run_id", "kind"], name="period_once")]

    @property
    def is_day(self) -> bool:
        return self.kind in (Sla.Kind.FRESHNESS, Sla.Kind.QUALITY)

    @property
    def margin(self) -> timedelta | None:
        return abs(self.at - self.delivered_at) if self.delivered_at else None


class Miss(models.Model):
    """An unbroken stretch of time in which an SLA was missed."""

    sla = models.ForeignKey(Sla, models.CASCADE, related_name="misses", db_index=False)
    kind = models.TextField(choices=Sla.Kind, help_text="That of the SLA at the time.")
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    ending = models.TextField(choices=Ending, db_default="", default="", help_text="Empty unless it was no recovery.")
    ended_by = models.TextField(db_default="", default="")
    reason = models.TextField(help_text="What blocked it.")
    blamed = models.BooleanField(help_text="What blocked it is a failure, and not only a delay.")
    filed_at = models.DateTimeField(null=True, help_text="The start time of its `Failure`, if it has one.")
    names = models.JSONField(default=list, db_default=[], help_text="The ids of its table's names, when it was filed.")

    class Meta:
        indexes = [models.Index(fields=["sla", "ended_at"], name="miss_sla")]

    @property
    def closing_reason(self) -> str:
        return closing_reason(self.ending, self.ended_by)

    @property
    def length(self) -> timedelta | None:
        return self.ended_at - self.started_at if self.ended_at else None


class Pause(models.Model):
    """A past stretch of time in which an SLA was paused. The present pause began at `Sla.since`."""

    sla = models.ForeignKey(Sla, models.CASCADE, related_name="pauses")
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()


class SlaDependency(models.Model):
    """A dataset name or a job whose changes make an SLA be judged again."""

    sla = models.ForeignKey(Sla, models.CASCADE, related_name="dependencies")
    subject = models.BigIntegerField(db_index=True)
    upstream = models.BooleanField(help_text="It bears on the forecast and the blocker, not on the verdict.")


class PendingChange(models.Model):
    """Asks for an SLA to be judged again. Rows are never updated, so the pipeline never waits for the judging task."""

    sla_id = models.BigIntegerField(db_index=True)
    since = models.DateTimeField(null=True, help_text="The earliest event time that changed; null if only upstream.")
    live = models.BooleanField()
