"""Datasets, jobs and how they connect: current state, which never grows with history."""

from datetime import datetime

from django.db import models

from lineage.events.values import microseconds
from lineage.store.models.options import LOOSE

# How a name is known: an event lists it; a symlink, SQL or a measurement implies it; or only a person's alias gives it.
LISTED, IMPLIED, UNSEEN = 0, 1, 2


class Dataset(models.Model):
    """One table, however it is spelled. Its id is that of one of its names."""

    id = models.BigIntegerField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    namespace_id = models.BigIntegerField(db_index=True, help_text="See `lineage.core.names.namespace_id`.")
    sort_name = models.CharField(max_length=200, db_index=True, help_text="The start of the name, in lower case.")
    first_seen = models.DateTimeField(null=True)
    last_seen = models.DateTimeField(null=True)
    description = models.TextField(db_default="")
    owners = models.JSONField(default=list, db_default=[], help_text="Its own, or else those of the job writing it.")
    tags = models.JSONField(default=list, db_default=[], help_text='Each is "key" or "key:value".')
    columns = models.JSONField(default=list, db_default=[], help_text="Each has name, type and description.")
    column_names = models.TextField(db_default="", help_text="In lower case, one a line, for search.")
    complete_schema = models.BooleanField(db_default=False, help_text="Otherwise `columns` may leave some out.")
    is_view = models.BooleanField(db_default=False)
    dropped = models.BooleanField(db_default=False)
    dropped_at = models.DateTimeField(null=True)
    last_written_at = models.DateTimeField(null=True)
    row_count = models.BigIntegerField(null=True, help_text="Of its last write.")
    reader_count = models.IntegerField(db_default=0, help_text="Jobs that read it and write something.")

    def __str__(self) -> str:
        return self.name


class Name(models.Model):
    """A normalised name of a dataset, in the spelling that sorts first by `PREFERENCE`."""

    PREFERENCE = ("source", "spelled_at", "tie")

    id = models.BigIntegerField(primary_key=True)
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, db_constraint=False, related_name="names")
    namespace = models.TextField()
    name = models.TextField()
    namespace_id = models.BigIntegerField(db_index=True)
    source = models.SmallIntegerField(help_text="How this spelling is known: `LISTED`, `IMPLIED` or `UNSEEN`.")
    spelled_at = models.DateTimeField(help_text="The earliest event time at which that source gave this spelling.")
    tie = models.SmallIntegerField(help_text="A hash that orders spellings of one time alike under every collation.")
    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Symlink(models.Model):
    """A producer's statement that two names are one dataset."""

    id = models.BigIntegerField(primary_key=True)
    name_id = models.BigIntegerField(db_index=True, help_text="The name that is shown by preference.")
    other_id = models.BigIntegerField(db_index=True)
    nickname = models.BooleanField(help_text="The other name does not exist in the store, so it is never shown.")
    last_seen = models.DateTimeField()
    renamed_at = models.DateTimeField(
        null=True, help_text="When the last run began that renamed the other name to this."
    )


class Separation(models.Model):
    """A person's statement that two names are two datasets. Change these through `lineage.fold.aliases`."""

    id = models.BigIntegerField(primary_key=True, help_text="`lineage.fold.merging.pair_id` of the two names.")
    name_id = models.BigIntegerField()
    namespace = models.TextField()
    name = models.TextField()
    other_id = models.BigIntegerField()
    other_namespace = models.TextField()
    other_name = models.TextField()
    created_by = models.TextField()
    created_at = models.DateTimeField()


class Alias(models.Model):
    """A person's statement that two names are one dataset. Change these through `lineage.fold.aliases`."""

    id = models.BigIntegerField(primary_key=True)
    name_id = models.BigIntegerField(db_index=True)
    namespace = models.TextField()
    name = models.TextField()
    other_id = models.BigIntegerField(db_index=True)
    other_namespace = models.TextField()
    other_name = models.TextField()
    created_by = models.TextField()
    created_at = models.DateTimeField()


class Job(models.Model):
    id = models.BigIntegerField(primary_key=True)
    namespace = models.TextField()
    name = models.TextField()
    sort_name = models.CharField(max_length=200, db_index=True)
    parent = models.ForeignKey("self", models.DO_NOTHING, null=True, db_constraint=False, related_name="children")
    integration = models.TextField(db_default="", help_text='"airflow", "dbt", "spark" and so on.')
    label = models.TextField(db_default="", help_text="What it is. See `lineage.events.labels`.")
    kind = models.TextField(db_default="", help_text='"dag", "task", "model" and so on.')
    description = models.TextField(db_default="")
    owners = models.JSONField(default=list, db_default=[])
    tags = models.JSONField(default=list, db_default=[])
    schedule = models.JSONField(null=True, help_text='{"crons": […], "zone": …} or {"seconds": …}.')
    last_run = models.ForeignKey("lineage.Run", models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    last_state = models.TextField(db_default="")
    last_run_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Edge(models.Model):
    """A job reads or writes a dataset. A dataset with two names in use may have two edges to one job."""

    id = models.BigIntegerField(primary_key=True)
    job = models.ForeignKey(Job, models.DO_NOTHING, db_constraint=False, related_name="edges")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, related_name="edges", **LOOSE)
    name_id = models.BigIntegerField()
    writes = models.BooleanField()
    delivers = models.BooleanField(db_default=False, help_text="The job writes data, and does not only empty or alter.")
    sources = models.JSONField(null=True, help_text="Name ids, where explicit lineage says which inputs feed it.")
    recipe_id = models.BigIntegerField(null=True, help_text="The latest `Recipe` document of a write.")
    stamp = models.BigIntegerField(help_text="Orders recipes: the highest stands.")
    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["dataset", "writes"], name="edge_dataset")]


class Dependency(models.Model):
    """A job waits for another, with or without data passing between them."""

    id = models.BigIntegerField(primary_key=True)
    job = models.ForeignKey(Job, models.DO_NOTHING, db_constraint=False, related_name="dependencies")
    upstream = models.ForeignKey(Job, models.DO_NOTHING, db_constraint=False, related_name="dependents")
    last_seen = models.DateTimeField()


class Facet(models.Model):
    """The latest value of each facet, known or not, of a dataset's name or a job."""

    id = models.BigIntegerField(primary_key=True)
    subject = models.BigIntegerField(db_index=True)
    name = models.TextField(help_text='A name that starts with "~" is derived here, and was not sent.')
    at = models.DateTimeField()
    tie = models.BigIntegerField(help_text="Orders facets of the same time.")
    value = models.JSONField(null=True, help_text="Null once deleted.")


FINISHED = 2**60  # This is added to `Edge.stamp` once the run has written its output.


def edge_stamp(finished: bool, at: datetime, event_count: int = 0) -> int:
    """Ranks the recipes of an edge. A finished run outranks a later run that has only begun.

    Within one run, the recipe that was derived from more events wins.
    """
    return finished * FINISHED + microseconds(at) // 1000 * 4096 + min(event_count, 4095)
