from django.db import models

from lineage.store.models import Dataset, Job
from lineage.store.models.options import LOOSE
from observe.common.urls import page_path
from observe.monitors.terms import Ending, MonitorKind, MonitorState, Sensitivity
from observe.quality.terms import Severity


class Monitor(models.Model):
    """One measure of one table or job, with its learned baseline."""

    ENVIRONMENT_KEY = "subject"

    id = models.BigIntegerField(primary_key=True)
    subject = models.BigIntegerField(db_index=True, help_text="The id of the dataset or, for a duration, the job.")
    kind = models.TextField(choices=MonitorKind)
    measure = models.TextField(help_text="Tells it from the subject's other monitors of its kind.")
    name = models.TextField()
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    job = models.ForeignKey(Job, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    check_id = models.BigIntegerField(null=True, help_text="The check that gives its values, if one does.")
    column = models.TextField()
    unit = models.TextField(help_text='"rows", "growth", "share", "seconds", or empty for a plain number.')

    state = models.TextField(choices=MonitorState)
    sensitivity = models.TextField(choices=Sensitivity, help_text="After any rules.")
    severity = models.TextField(choices=Severity, help_text="After any rules.")
    values = models.IntegerField(help_text="How many it has seen since `first_at`.")
    first_at = models.DateTimeField(help_text="When it began to learn.")
    last_at = models.DateTimeField(help_text="Of its latest value.")
    due_at = models.DateTimeField(null=True, help_text="When the clock alone can next change it.")
    checkpoints = models.BinaryField(help_text="See `observe.monitors.replay`.")

    class Meta:
        indexes = [models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="monitor_due")]

    def get_absolute_url(self) -> str:
        return page_path("monitor", self.id)


class Measurement(models.Model):
    """A value that a monitor judged, and its band. Charts and traces read these rows."""

    monitor = models.ForeignKey(Monitor, models.DO_NOTHING, related_name="measurements", **LOOSE)
    at = models.DateTimeField()
    value = models.FloatField()
    low = models.FloatField()
    high = models.FloatField()
    usual_low = models.FloatField()
    usual_high = models.FloatField()
    unit = models.TextField()
    figure = models.TextField(db_default="", help_text="A column's monitor judges several figures of each day.")

    class Meta:
        get_latest_by = ["at", "id"]
        indexes = [models.Index(fields=["monitor", "at", "id"], name="measurement_monitor")]


class Memory(models.Model):
    """What a monitor learned from history that has been pruned. It cannot be derived again, so a rebuild keeps it."""

    id = models.BigIntegerField(primary_key=True)
    kind = models.TextField(choices=MonitorKind)
    measure = models.TextField()
    name = models.TextField()
    column = models.TextField()
    job_id = models.BigIntegerField(null=True)
    check_id = models.BigIntegerField(null=True)
    source = models.BigIntegerField(db_index=True, help_text="The first of `sources`.")
    sources = models.JSONField(help_text="The ids of the dataset names, the check or the job that gave the values.")
    at = models.DateTimeField(help_text="The time of the last value that the checkpoint covers.")
    checkpoints = models.BinaryField(help_text="At most one checkpoint. See `observe.monitors.replay`.")
    points = models.BinaryField(help_text="The pruned values that follow the checkpoint.")


class Anomaly(models.Model):
    """One stretch of unusual values. Its id outlives a rebuild and a merge of dataset names."""

    ENVIRONMENT_KEY = "subject"

    id = models.BigIntegerField(primary_key=True)
    monitor = models.ForeignKey(Monitor, models.DO_NOTHING, related_name="anomalies", **LOOSE)
    subject = models.BigIntegerField(db_index=True)
    kind = models.TextField(choices=MonitorKind)
    name = models.TextField(help_text="Of its monitor.")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, null=True, related_name="anomalies", **LOOSE)
    job = models.ForeignKey(Job, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    check_id = models.BigIntegerField(null=True)
    column = models.TextField()
    severity = models.TextField(choices=Severity)
    run_id = models.BigIntegerField(null=True, help_text="The run that gave its first value.")
    good_at = models.DateTimeField(help_text="Of the last usual value before it.")
    at = models.DateTimeField(help_text="Of its first unusual value. For freshness, when the write became overdue.")
    last_at = models.DateTimeField(help_text="Of its latest unusual value.")
    ended_at = models.DateTimeField(null=True)
    ending = models.TextField(choices=Ending)
    actual = models.FloatField(null=True)
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    sentence = models.TextField(help_text="Names stand between backticks. It holds no value of a row.")
    figure = models.TextField(db_default="", help_text="For a column's monitor, the figure that was unusual.")
    seen_at = models.DateTimeField(null=True, help_text="For a day's rows, when the table is known to have held them.")
    past = models.BooleanField(db_default=False, help_text="It was found in a table's history, and mails nobody.")
    segment_column = models.TextField(db_default="", help_text="The unusual or missing rows share a value of this.")
    segment_value = models.TextField(null=True, help_text="Only for editors, and only with `show_values`.")
    sentence_with_values = models.TextField(db_default="", help_text="Only for editors, and only with `show_values`.")
    sql = models.TextField(db_default="", help_text="A query for a person to run, which shows the values.")
    related = models.TextField(db_default="", help_text="The name of the table that lacks the matching rows.")
    silent_job_id = models.BigIntegerField(null=True, help_text="This DAG had stopped sending events.")
    silent_namespace = models.TextField(db_default="", help_text="Every job in this namespace had.")
    memory_id = models.BigIntegerField(null=True, help_text="Set if the anomaly ended and its history was pruned.")

    class Meta:
        indexes = [
            models.Index(fields=["at"], name="anomaly_at"),
            models.Index(fields=["kind"], condition=models.Q(ended_at=None), name="anomaly_open"),
        ]


class Downtime(models.Model):
    """A stretch of time in which this server gave no sign of life, so that producers' events may have been lost."""

    started_at = models.DateTimeField(unique=True)
    ended_at = models.DateTimeField()


class Feedback(models.Model):
    """A person's mark on an anomaly. Change marks through `observe.pipeline.changes.monitors`."""

    id = models.BigIntegerField(primary_key=True, help_text="Of the anomaly.")
    ending = models.TextField(choices=Ending, help_text='"expected" or "new_normal".')
    last_at = models.DateTimeField(help_text="It covers the values up to this time.")
    ended_at = models.DateTimeField()
    ongoing = models.BooleanField(help_text="The anomaly had not ended by itself.")
    given_by = models.TextField()
    given_at = models.DateTimeField()


class MonitorRule(models.Model):
    """Settings for the monitors that the rule matches. Change rules through `observe.pipeline.changes.monitors`."""

    class On(models.TextChoices):
        DATASET = "dataset"
        JOB = "job"

    name = models.CharField(max_length=200, unique=True)
    on = models.TextField(choices=On, help_text="Empty unless it names one dataset or job.")
    subject = models.BigIntegerField(null=True, help_text="The id of that dataset's name, or of that job.")
    subject_namespace = models.TextField()
    subject_name = models.TextField()
    datasets = models.JSONField(default=list, help_text="Patterns of names.")
    jobs = models.JSONField(default=list, help_text="Patterns of names.")
    namespaces = models.JSONField(default=list)
    kinds = models.JSONField(default=list)

    enabled = models.BooleanField(null=True)
    sensitivity = models.TextField(choices=Sensitivity, help_text="Each setting is left to other rules if it is empty.")
    severity = models.TextField(choices=Severity)

    def __str__(self) -> str:
        return self.name
