from django.db import models

from lineage.store.models import Dataset, Job, Run
from lineage.store.models.copied import CopiedText
from lineage.store.models.options import LOOSE
from observe.quality.terms import CheckStatus, Dimension, Severity, TableStatus
from observe.scope.environments.models import PRODUCTION


class Check(models.Model):
    """A check's identity, and its current state. The id outlives a rebuild and a merge of dataset names."""

    id = models.BigIntegerField(primary_key=True)
    name = models.TextField(help_text="As its tool names it.")
    label = models.TextField(db_default="", help_text="What it asserts. See `observe.quality.check_labels`.")
    column = models.TextField()
    tool = models.TextField(help_text='"airflow", "dbt", "great_expectations", "soda" or "other".')
    inferred = models.BooleanField(help_text="Its latest result is known only from a task's error text.")
    passes_silently = models.BooleanField(help_text="It has been inferred, so it passes when its task completes.")
    job = models.ForeignKey(Job, models.DO_NOTHING, db_constraint=False, related_name="checks")
    dataset = models.ForeignKey(
        Dataset, models.DO_NOTHING, null=True, db_constraint=False, related_name="+", help_text="Its first table."
    )
    datasets: "models.ManyToManyField[Dataset, CheckTable]" = models.ManyToManyField(
        Dataset, through="CheckTable", related_name="checks"
    )
    kind = models.TextField(db_default="", help_text='The type that its tool gives it, such as "not_null".')
    category = models.TextField(db_default="", help_text="See `observe.quality.categories`.")
    dimension = models.TextField(db_default="", choices=Dimension)
    description = models.TextField(db_default="")
    content = models.TextField(db_default="", help_text="Its SQL or expression.")
    status = models.TextField(db_default=CheckStatus.UNKNOWN, choices=CheckStatus)
    severity = models.TextField(db_default=Severity.ERROR, choices=Severity, help_text="After any override.")
    expected = models.TextField(db_default="")
    actual = models.TextField(db_default="")
    message = models.TextField(db_default="", help_text="Why it could not run, or the task's error text.")
    partition = models.TextField(db_default="", help_text="Of the result that gave it its status.")
    checked_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    recent = models.TextField(db_default="", help_text="Up to 20 verdicts, oldest first: p, f or e for each.")
    flips = models.IntegerField(db_default=0, help_text="Changes between pass and failure within `recent`.")

    class Meta:
        indexes = [
            models.Index(fields=["status", "id"], name="check_status"),
            models.Index(fields=["flips"], condition=models.Q(flips__gt=0), name="check_flips"),
        ]

    def __str__(self) -> str:
        return self.name


class CheckTable(models.Model):
    id = models.BigIntegerField(primary_key=True)
    quality_check = models.ForeignKey(Check, models.DO_NOTHING, db_constraint=False, related_name="tables")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, db_constraint=False, related_name="+")
    name_id = models.BigIntegerField()


class Result(models.Model):
    class Outcome(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"
        ERROR = "error", "Could not run"
        SKIPPED = "skipped"
        UNKNOWN = "unknown", "No verdict"

    quality_check = models.ForeignKey(Check, models.DO_NOTHING, related_name="results", **LOOSE)
    run = models.ForeignKey(Run, models.DO_NOTHING, db_constraint=False, related_name="results")
    root_id = models.BigIntegerField(help_text="The pipeline run.")
    read_at = models.DateTimeField(help_text="When it read its tables.")
    at = models.DateTimeField()
    outcome = models.TextField(choices=Outcome)
    ambiguous = models.BooleanField(help_text="It may have been skipped: the rest of its invocation says so.")
    unless_skipped = models.TextField(db_default="", help_text="The outcome of an ambiguous result that was no skip.")
    invocation_id = models.BigIntegerField(null=True, help_text="The parent run, where siblings bear on this result.")
    interim = models.BooleanField(help_text="From a progress event, which later events of the run do not replace.")
    will_retry = models.BooleanField()
    severity = models.TextField(choices=Severity, help_text="As it was sent.")
    expected = CopiedText()
    actual = CopiedText()
    message = CopiedText()
    partition = CopiedText(help_text="Empty for the whole table.")
    period = models.DateTimeField(null=True, help_text="The end of the one period that its SQL reads, if it has one.")
    definition_id = models.BigIntegerField(help_text="The document that holds its `Definition`.")

    class Meta:
        get_latest_by = ["at", "run_id"]
        indexes = [
            models.Index(fields=["quality_check", "at", "run"], name="result_check"),
            # Without this, finding the last failure of a check that seldom fails would read all its results.
            models.Index(
                fields=["quality_check", "at", "run"],
                condition=models.Q(outcome__in=["failed", "error"]),
                name="result_bad",
            ),
            models.Index(
                fields=["invocation_id"], condition=models.Q(invocation_id__isnull=False), name="result_invocation"
            ),
        ]


class BadPartition(models.Model):
    """A partition whose latest verdict is not a pass. Only a rerun of that partition removes it."""

    id = models.BigIntegerField(primary_key=True)
    quality_check = models.ForeignKey(Check, models.DO_NOTHING, db_constraint=False, related_name="bad_partitions")
    partition = models.TextField()
    at = models.DateTimeField()


class Override(models.Model):
    """What a person decided about a check. Change these through `observe.pipeline.changes.checks`."""

    id = models.BigIntegerField(primary_key=True, help_text="Of the check.")
    severity = models.TextField(choices=Severity, blank=True, default="")
    severity_by = models.TextField(db_default="", default="")
    lowered_at = models.DateTimeField(null=True, help_text="When a person made it count as info, while it does.")
    lowered_from = models.TextField(db_default="", default="", help_text="What `severity` was until then.")
    lowered_by = models.TextField(db_default="", default="")
    retired = models.BooleanField(default=False)
    retired_by = models.TextField(db_default="", default="")
    retired_at = models.DateTimeField(null=True)
    changed_by = models.TextField(help_text="Who made the latest change of any kind.")
    changed_at = models.DateTimeField()


class PartitionOverride(models.Model):
    """What a person decided about one partition's check, while an earlier release took it for a check of its own."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the check's id and the partition.")
    quality_check = models.ForeignKey(Check, models.DO_NOTHING, db_constraint=False, related_name="partition_overrides")
    partition = models.TextField()
    severity = models.TextField(choices=Severity, help_text="If set, it stands in for the severity that is sent.")
    retired_at = models.DateTimeField(null=True)
    retired_by = models.TextField()


class KeptCheckId(models.Model):
    """The id of a check that an earlier release knew by another identity. Only migrations write these."""

    id = models.BigIntegerField(primary_key=True, help_text="The hash of its present identity.")
    check_id = models.BigIntegerField()


class ModelTable(models.Model):
    """A table that a model is built as. A project that runs in several targets has one in each."""

    id = models.BigIntegerField(primary_key=True)
    name_id = models.BigIntegerField(db_index=True)
    model_id = models.BigIntegerField(db_index=True, help_text="The same for all copies of the model in one namespace.")
    schema_id = models.BigIntegerField(db_index=True, help_text="The same for all tables in one schema.")
    deferred = models.BooleanField(help_text="It has been built from the tables of another target.")


class TableQuality(models.Model):
    """A table's status. A dataset with no check and no anomaly that counts has no row, and is `unchecked`."""

    dataset = models.OneToOneField(
        Dataset, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="quality"
    )
    status = models.TextField(choices=TableStatus)
    passed = models.IntegerField()
    failed = models.IntegerField()
    errored = models.IntegerField()
    checked_at = models.DateTimeField(null=True)
    monitor_status = models.TextField(db_default="", help_text="What its anomalies give it, if any of them counts.")

    class Meta:
        indexes = [models.Index(fields=["status"], name="table_status")]


class DayCounts(models.Model):
    """Results of one UTC day. A check counts once, under its first table. `owner` lists its owners, one a line."""

    day = models.DateField()
    namespace = CopiedText()
    owner = models.TextField()
    dimension = models.TextField(choices=Dimension)
    tool = models.TextField()
    environment = models.TextField(db_default=PRODUCTION)
    passed = models.IntegerField()
    failed = models.IntegerField()
    errored = models.IntegerField()

    class Meta:
        abstract = True


class TableDay(DayCounts):
    subject = models.BigIntegerField(help_text="The dataset, or the job of checks that have none.")

    class Meta:
        get_latest_by = ["day"]
        indexes = [
            models.Index(fields=["subject", "day"], name="tableday_subject"),
            models.Index(
                fields=["day"], condition=models.Q(failed__gt=0) | models.Q(errored__gt=0), name="tableday_bad"
            ),
        ]


class DayTotal(DayCounts):
    """The sum of `TableDay` over all tables."""

    id = models.BigIntegerField(primary_key=True)

    class Meta:
        indexes = [models.Index(fields=["day"], name="daytotal_day")]
