import msgspec
from django.conf import settings
from django.db import models
from django.utils import timezone

from lineage.events.labels.marks import quoted, words
from lineage.secrets.values import without_possible_secrets
from lineage.store.models import Dataset, Job
from lineage.store.models.copied import CopiedText
from lineage.store.models.options import LOOSE
from observe.common.columns import StructsField
from observe.common.urls import page_path
from observe.incidents.endings import Ending, closing_reason
from observe.monitors.models import Anomaly
from observe.quality.terms import Severity
from observe.tracing.answer import Candidate, Finding, Trace
from observe.tracing.probes import Probe

STALE_IMPACT = {"impact_stale": True, "impact_revision": models.F("impact_revision") + 1}


class Incident(models.Model):
    """One origin and every failure that it explains. Change these through `observe.incidents.actions`."""

    class State(models.TextChoices):
        OPEN = "open"
        RESOLVED = "resolved"  # It has ended, and `ending` says how.
        MERGED = "merged"  # The row is kept only so that its links lead to `merged_into`.

    id = models.BigIntegerField(primary_key=True)
    state = models.TextField(choices=State)
    title = models.TextField(help_text="What broke and where it began, in plain text.")
    severity = models.TextField(choices=Severity, help_text="The severity of its worst failure.")
    key = models.BigIntegerField(help_text="See `Failure.key`.")
    answer = models.JSONField(help_text="See `origin`.")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    job = models.ForeignKey(Job, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    owners = models.JSONField(default=list, help_text="The owners of the origin.")
    impact_count = models.IntegerField(default=0, help_text="Datasets downstream that have read the bad data.")
    unmended_count = models.IntegerField(default=0, db_default=0, help_text="See `Impact.unmended`.")
    mended_at = models.DateTimeField(null=True, help_text="When the last table that outlasted it was mended.")
    impact_stale = models.BooleanField(default=False)
    impact_revision = models.IntegerField(default=0, db_default=0, help_text="Rises whenever the impact turns stale.")
    impact_live_at = models.DateTimeField(null=True, help_text="See `Failure.live_at`.")
    opened_at = models.DateTimeField(help_text="Event time of its first failure.")
    resolved_at = models.DateTimeField(null=True)
    ending = models.TextField(choices=Ending, db_default="", default="", help_text="Empty while it is open.")
    ended_by = models.TextField(db_default="", default="", help_text="Empty unless a person ended it.")
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="absorbed")

    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(default="")
    assignee = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    muted_until = models.DateTimeField(null=True)
    dismissed = models.JSONField(default=list, help_text="Failures that were still open when a person closed it.")
    stated_origin = models.JSONField(null=True, help_text="The candidate that a person named as the real origin.")
    marked_mended = models.JSONField(
        default=dict, db_default={}, help_text="When a person said that a table was mended, and who, by its id."
    )
    inherited = models.JSONField(default=dict, db_default={}, help_text="The source of each field that a merge filled.")

    class Meta:
        indexes = [
            models.Index(fields=["state", "opened_at"], name="incident_state"),
            models.Index(fields=["opened_at"], name="incident_opened"),
            models.Index(fields=["id"], condition=models.Q(impact_stale=True), name="incident_impact_stale"),
        ]

    def __str__(self) -> str:
        return self.title

    def outdate_impact(self) -> None:
        """Once the incident is saved, a worker works its impact out again. `STALE_IMPACT` does that in an update."""
        self.impact_stale, self.impact_revision = True, self.impact_revision + 1

    def get_absolute_url(self) -> str:
        return page_path("incident", self.id)

    @property
    def origin(self) -> Candidate:
        return msgspec.convert(self.stated_origin or self.answer, Candidate)

    @property
    def outcome(self) -> str:
        """Gives "open", "resolved" if the data is good again, or "closed" after any other ending."""
        return "closed" if self.state == Incident.State.RESOLVED and self.ending != Ending.RECOVERED else self.state

    @property
    def closing_reason(self) -> str:
        return closing_reason(self.ending, self.ended_by) if self.outcome == "closed" else ""

    @property
    def muted(self) -> bool:
        return self.muted_until is not None and self.muted_until > timezone.now()


class Failure(models.Model):
    """An unbroken stretch of time in which a check, a job or an SLA was failing, or a monitor's values were unusual."""

    class Kind(models.TextChoices):
        CHECK = "check", "Failed check"
        CHECK_ERROR = "check_error", "Check could not run"
        JOB = "job", "Failed job"
        SLA = "sla", "Missed SLA"
        ANOMALY = "anomaly", "Anomaly"

    id = models.BigIntegerField(primary_key=True)
    kind = models.TextField(choices=Kind)
    subject = models.BigIntegerField(help_text="The id of the check, job, SLA or monitor.")
    anomaly = models.ForeignKey(Anomaly, models.DO_NOTHING, null=True, related_name="failures", **LOOSE)
    partition = models.TextField(default="", help_text="The partition of a check, or the target of a job.")
    name = models.TextField(help_text="The name of the check, job, SLA or monitor.")
    label = models.TextField(db_default="", default="", help_text="What the check or job was when it failed.")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    severity = models.TextField(choices=Severity)
    started_at = models.DateTimeField()
    traced_at = models.DateTimeField(help_text="The time of the result or run that is traced.")
    last_at = models.DateTimeField(help_text="When it last failed.")
    ended_at = models.DateTimeField(null=True)
    ending = models.TextField(choices=Ending, db_default="", help_text="A recovery may leave it empty.")
    ended_by = models.TextField(
        db_default="", help_text="Who ended it. For an open anomaly, who last changed its rules."
    )
    answer = models.JSONField(null=True, help_text="See `trace`.")
    key = models.BigIntegerField(null=True, help_text="A hash of its origin. An incident's failures share one key.")
    edit = models.BigIntegerField(null=True, help_text="A hash of the edit that it blames, which ties keys together.")
    effect_of = models.ForeignKey("self", models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    incident = models.ForeignKey(Incident, models.SET_NULL, null=True, related_name="failures")
    former_incident_id = models.BigIntegerField(null=True, help_text="The incident that it was in before a merge.")
    pruned_before = models.DateTimeField(null=True, help_text="Its evidence from before this time may be gone.")

    revision = models.IntegerField(default=0, help_text="Rises with each change, so that a stale review is dropped.")
    due = models.BooleanField(default=True, help_text="The failure changed, and its incident is not yet updated.")
    retrace = models.BooleanField(default=True, help_text="The evidence changed, so it needs a new trace.")
    retracted = models.BooleanField(default=False, help_text="Later events showed that it never happened.")
    live_at = models.DateTimeField(null=True, help_text="When the live event behind a pending change arrived.")

    class Meta:
        indexes = [
            models.Index(fields=["subject", "ended_at"], name="failure_subject"),
            models.Index(fields=["key", "ended_at"], name="failure_key"),
            models.Index(fields=["edit"], condition=models.Q(edit__isnull=False), name="failure_edit"),
            models.Index(fields=["kind"], condition=models.Q(ended_at=None), name="failure_ongoing"),
            models.Index(fields=["id"], condition=models.Q(due=True), name="failure_due"),
            models.Index(fields=["anomaly"], condition=models.Q(anomaly__isnull=False), name="failure_anomaly"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def in_sentence(self) -> str:
        """Gives the words for what failed, as they stand in a sentence."""
        return words(self) if self.kind == Failure.Kind.JOB else quoted(self)

    @property
    def is_advisory(self) -> bool:
        """An anomaly makes no table suspect, unless a person has raised its monitor's severity."""
        return self.kind == Failure.Kind.ANOMALY and self.severity == Severity.WARNING

    @property
    def recovered(self) -> bool:
        return self.ended_at is not None and self.ending in ("", Ending.RECOVERED)

    @property
    def keeps_trace(self) -> bool:
        """A trace without its evidence would be worse than the stored one, unless that is of another result or run."""
        return self.pruned_before is not None and self.trace.at == self.traced_at

    @property
    def trace(self) -> Trace:
        return msgspec.convert(self.answer or {}, Trace)

    @property
    def origin(self) -> Candidate | None:
        """The best candidate of its trace."""
        candidates = (self.answer or {}).get("candidates")
        return msgspec.convert(candidates[0], Candidate) if candidates else None


class Verification(models.Model):
    """What the warehouse was asked about a failure. While `due_at` is set, the row waits in a queue."""

    failure = models.OneToOneField(Failure, models.CASCADE, primary_key=True, related_name="verification")
    due_at = models.DateTimeField(null=True, db_index=True, help_text="While a worker verifies, the end of its lease.")
    lane = models.BigIntegerField(null=True, help_text="While it waits, a hash of the connections that it may need.")
    asked_at = models.DateTimeField()
    asked_by = models.TextField(help_text="Empty unless a person asked.")
    live = models.BooleanField(help_text="The failure came from live events, so a new origin may alert.")
    definition_id = models.BigIntegerField(null=True, help_text="What its check asserted when it was last verified.")
    findings = StructsField(Finding, help_text="The first answer to each query.")
    rechecks = StructsField(Finding, help_text="The latest answer to each query that was run again.")
    probes = StructsField(Probe, help_text="How to run each query again.")


class TraceDependency(models.Model):
    """A failure's trace looked at this dataset, so a new event about it from before `until` calls for a new trace."""

    failure = models.ForeignKey(Failure, models.CASCADE, related_name="+")
    dataset_id = models.BigIntegerField()
    until = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["dataset_id", "until"], name="reliance_dataset")]


class Impact(models.Model):
    """A dataset downstream of an incident's origin. See `observe.incidents.queries.suspects`."""

    ENVIRONMENT_KEY = "dataset_id"

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="impacts")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, db_constraint=False, related_name="impacts")
    job = models.ForeignKey(Job, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    columns = models.JSONField(help_text="Empty where whole rows are affected, or the columns are not known.")
    depth = models.IntegerField(help_text="0 is the origin itself.")
    has_read = models.BooleanField(help_text="False if the dataset will read the bad data only on its next run.")
    active = models.BooleanField(default=True, help_text="The incident is open, or the dataset is unmended.")
    unmended = models.BooleanField(db_default=False, help_text="The incident is resolved, and it still holds bad rows.")
    mended_at = models.DateTimeField(null=True, help_text="When a run or a check showed that it was mended.")
    advisory = models.BooleanField(db_default=False, help_text="Anomalies alone do not make the dataset suspect.")

    class Meta:
        indexes = [models.Index(fields=["dataset"], condition=models.Q(active=True), name="impact_active")]


class TimelineEntry(models.Model):
    """A line of an incident's timeline."""

    class Kind(models.TextChoices):
        OPENED = "opened"
        FAILED = "failed"
        RECOVERED = "recovered"
        ENDED = "ended"  # A failure ended without a recovery.
        ORIGIN = "origin"
        MERGED = "merged"
        RESOLVED = "resolved"
        CLOSED = "closed"  # The incident ended without a recovery.
        REOPENED = "reopened"
        ACKNOWLEDGED = "acknowledged"
        ASSIGNED = "assigned"
        MUTED = "muted"
        MARKED = "marked"
        MENDED = "mended"
        VERIFIED = "verified"
        COMMENT = "comment"

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="entries")
    at = models.DateTimeField()
    kind = models.TextField(choices=Kind)
    author = models.TextField(default="", help_text="Empty unless a person did it.")
    moved_from = models.BigIntegerField(null=True, help_text="The incident that it was written on, before a merge.")
    text = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["kind", "at"], name="timeline_kind")]

    @property
    def shown_text(self) -> str:
        """A person may have pasted a secret from any event. After an upgrade, it takes a while to learn which are."""
        return without_possible_secrets(self.text) if self.author and CopiedText.may_be_unscrubbed() else self.text


class Removal(models.Model):
    """Records a deletion, so that an old link can explain it. It holds no text from events, and is never pruned."""

    class Reason(models.TextChoices):
        WITHDRAWN = "withdrawn", "This incident was withdrawn"
        PRUNED = "pruned", "This incident was deleted"
        CHECK = "check", "This check is gone"
        SLA = "sla", "This SLA was deleted"
        PRODUCT = "product", "This data product was deleted"

    subject = models.BigIntegerField(help_text="The id of what was deleted.")
    reason = models.TextField(choices=Reason)
    at = models.DateTimeField()
    by = models.TextField(help_text="Empty unless a person did it.")
    owner = models.TextField(null=True, help_text="The last owner of an SLA or a data product, if that is known.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subject", "reason"], name="removal_once")]
