"""What each run did. A run's rows are replaced as a whole whenever it gains an event."""

from django.db import models

from lineage.store.models.copied import CopiedJson, CopiedText
from lineage.store.models.graph import Dataset, Job
from lineage.store.models.options import LOOSE

STATED = 0  # This is the catalogue of the schemas that dataset events and job events state.
WAREHOUSE = 1  # This is the catalogue of the schemas that a connection has read.
# Observations have only partial indexes by dataset. Each of these conditions matches one, and every row meets one.
OBSERVED = (models.Q(schema_id__isnull=False), models.Q(measured=True), models.Q(profile__isnull=False))


class Run(models.Model):
    class State(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        ABORTED = "aborted"

    id = models.BigIntegerField(primary_key=True, help_text="`lineage.core.ids.run_key` of the id that was sent.")
    sent_id = models.TextField()
    shared_id = models.BigIntegerField(
        null=True,
        help_text="The subject of its events, where that is not its id: several tries or jobs can share one.",
    )
    job = models.ForeignKey(Job, models.DO_NOTHING, related_name="runs", **LOOSE)
    step = CopiedText(help_text="Set on one query of a task, whose job and parent are the task's. Else empty.")
    parent = models.ForeignKey("self", models.DO_NOTHING, null=True, related_name="children", **LOOSE)
    root_id = models.BigIntegerField(help_text="The pipeline run that it belongs to; its own id if it has no parent.")
    state = models.TextField(choices=State)
    started_at = models.DateTimeField(help_text="Its START, or else its first event.")
    ended_at = models.DateTimeField(null=True)
    at = models.DateTimeField(help_text="Its end, or its latest event while it runs.")
    nominal_start = models.DateTimeField(null=True)
    nominal_end = models.DateTimeField(null=True)
    try_number = models.IntegerField(null=True)
    map_index = models.IntegerField(null=True)
    will_retry = models.BooleanField(help_text="It failed, and the scheduler has tries left.")
    has_results = models.BooleanField(help_text="It reported verdicts of checks.")
    explained = models.BooleanField(help_text="A check's result accounts for its failure.")
    tests_skipped = models.BooleanField(db_default=False, help_text="It failed only because tests were skipped.")
    child_failed = models.BooleanField(help_text="A child run accounts for its failure.")
    fails_with_children = models.BooleanField(db_default=False, help_text="It reported success, whatever they did.")
    streamed = models.BooleanField(db_default=False, help_text="It is a stream that has reported progress.")
    lost_results = models.JSONField(null=True, help_text="See `lineage.events.facts.LostResults`.")
    model = models.TextField(db_default="", help_text="What it builds or tests, named alike in every target.")
    target = models.TextField(db_default="", help_text="Set where one job name builds each target's copy.")
    place = models.BigIntegerField(null=True, help_text="Another producer's account of the run finds it by this.")
    error = CopiedText()
    log_url = CopiedText(help_text="http or https only.")
    address = models.JSONField(null=True, help_text="See `lineage.events.facts.Address`.")
    sql_id = models.BigIntegerField(null=True, help_text="The document that holds its SQL text.")
    inputs = models.JSONField(help_text="Name ids.")
    outputs = models.JSONField(help_text="Name ids.")
    task_states = models.JSONField(null=True, help_text="The scheduler's final state for each child, by job name.")

    class Meta:
        get_latest_by = ["at", "id"]
        indexes = [
            models.Index(fields=["job", "at", "id"], condition=models.Q(step=""), name="run_job"),
            models.Index(fields=["parent"], condition=models.Q(parent__isnull=False), name="run_parent"),
            models.Index(fields=["shared_id"], condition=models.Q(shared_id__isnull=False), name="run_shared"),
            models.Index(fields=["place"], condition=models.Q(place__isnull=False), name="run_place"),
        ]


class Output(models.Model):
    """A run's attempt to write a dataset. Only a row with `written` set is a new version of the table."""

    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, related_name="outputs", **LOOSE)
    name_id = models.BigIntegerField()
    job = models.ForeignKey(Job, models.DO_NOTHING, related_name="+", **LOOSE)
    run = models.ForeignKey(Run, models.DO_NOTHING, db_constraint=False, related_name="+")
    state = models.TextField(choices=Run.State)
    written = models.BooleanField()
    delivered = models.BooleanField(db_default=False, help_text="It was written, and not only emptied or altered.")
    renamed = models.BooleanField(db_default=False, help_text="The table got this name, and had another before.")
    interim = models.BooleanField(db_default=False, help_text="It is from one progress event of a stream, on its own.")
    streaming = models.BooleanField(help_text="Written all the time from `started_at` to `at`.")
    started_at = models.DateTimeField()
    at = models.DateTimeField()
    nominal_start = models.DateTimeField(null=True)
    nominal_end = models.DateTimeField(null=True)
    row_count = models.BigIntegerField(null=True)
    schema_id = models.BigIntegerField(null=True)
    whole_schema = models.BooleanField(db_default=False, help_text="It has a schema that leaves out no column.")
    recipe_id = models.BigIntegerField()

    class Meta:
        get_latest_by = ["at", "run_id", "name_id"]  # one run can name a table in two ways
        indexes = [models.Index(fields=["dataset", "at", "run", "name_id"], name="output_dataset")]


class Observation(models.Model):
    """What a run saw of a dataset: its schema, or its measured row and null counts."""

    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, related_name="observations", **LOOSE)
    name_id = models.BigIntegerField()
    subject = models.BigIntegerField(db_index=True, help_text="As on the events that it came from.")
    at = models.DateTimeField()
    schema_id = models.BigIntegerField(null=True)
    catalogue = models.BigIntegerField(
        db_default=STATED, help_text="Where a reader got the schema. Schemas from two catalogues are not compared."
    )
    row_count = models.BigIntegerField(null=True)
    null_counts = models.JSONField(null=True, help_text="By column name in lower case.")
    measured = models.BooleanField(help_text="It has a count.")
    profile = models.JSONField(null=True, help_text="A `Profile`, if a warehouse connection made the observation.")
    day = models.DateField(null=True, help_text="Set if the profile has figures of columns, which are of this day.")

    class Meta:
        get_latest_by = ["at", "subject", "name_id"]
        indexes = [
            models.Index(
                fields=["dataset", "at", "subject", "name_id"],
                condition=models.Q(schema_id__isnull=False),
                name="observation_schema",
            ),
            models.Index(
                fields=["dataset", "at", "subject", "name_id"],
                condition=models.Q(measured=True),
                name="observation_measured",
            ),
            models.Index(
                fields=["dataset", "at", "subject", "name_id"],
                condition=models.Q(profile__isnull=False),
                name="observation_profile",
            ),
            models.Index(
                fields=["dataset", "at", "subject", "name_id"],
                condition=models.Q(day__isnull=False),
                name="observation_columns",
            ),
        ]


class Document(models.Model):
    """A schema, recipe or SQL text, stored once under the hash of its content. See `lineage.store.documents`."""

    id = models.BigIntegerField(primary_key=True)
    body = CopiedJson(help_text="JSON.")
    used_on = models.DateField(help_text="No row of a later time refers to it, so retention knows when it can go.")
