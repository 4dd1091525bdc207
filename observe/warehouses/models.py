from datetime import timedelta

from django.db import models
from django.utils import timezone

from lineage.store.models import Dataset
from lineage.store.models.options import LOOSE
from observe.common.urls import page_path


class Purpose(models.TextChoices):
    VERIFY = "verify"
    MEASURE = "measure"
    CHECK = "check"
    TEST = "test"


class Connection(models.Model):
    """A warehouse that may be asked for aggregates. Only `observe apply` sets it up. Its URL is never stored."""

    name = models.CharField(max_length=200, unique=True)
    namespace = models.TextField()
    namespace_id = models.BigIntegerField()
    url_from = models.TextField(help_text="The name of the environment variable that holds the URL.")
    include = models.JSONField(default=list, help_text="Patterns of names. With none, every table is included.")
    exclude = models.JSONField(default=list)
    timeout = models.DurationField(default=timedelta(seconds=30))
    daily_queries = models.IntegerField(default=2000)
    most_rows = models.BigIntegerField(default=10_000_000, help_text="A larger table is only read with a filter.")
    measure = models.BooleanField(default=True)
    measure_every = models.DurationField(default=timedelta(hours=1))
    tables = models.JSONField(default=list, help_text="Each is a `TableSettings`.")
    show_values = models.BooleanField(default=False, help_text="Editors may see the common values of a column.")
    thorough = models.BooleanField(
        default=True, help_text="False if an earlier release added it, until its operator asks for the newer queries."
    )

    answered_at = models.DateTimeField(null=True)
    failed_at = models.DateTimeField(null=True, help_text="When it last could not be reached.")
    error = models.TextField(default="", help_text="Empty once it has answered again.")
    listed_at = models.DateTimeField(null=True, help_text="When its catalogue was last searched for listed tables.")
    spent_on = models.DateField(null=True)
    spent = models.IntegerField(default=0, help_text="Queries on that day, in UTC.")
    verifying_until = models.DateTimeField(null=True, help_text="The end of a worker's lease.")
    measuring_until = models.DateTimeField(null=True, help_text="The end of a worker's lease.")
    checking_until = models.DateTimeField(null=True, help_text="The end of a worker's lease.")

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return page_path("connection", self.id)

    @property
    def spent_today(self) -> int:
        return self.spent if self.spent_on == timezone.now().date() else 0


class Query(models.Model):
    """One query that was sent to a warehouse."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="queries")
    at = models.DateTimeField(db_index=True)
    purpose = models.TextField(choices=Purpose)
    sql = models.TextField()
    seconds = models.FloatField()
    error = models.TextField()


class MeasuredTable(models.Model):
    """When a connection next looks at a table, and what it saw last. The measurements themselves are events."""

    id = models.BigIntegerField(primary_key=True)
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="measured")
    dataset = models.ForeignKey(Dataset, models.DO_NOTHING, null=True, related_name="+", **LOOSE)
    name = models.TextField()
    included = models.BooleanField()
    next_at = models.DateTimeField(null=True, help_text="Empty while it only waits for the next write.")
    looked_at = models.DateTimeField(null=True)
    seen = models.JSONField(null=True, help_text="The `Fingerprint` that was last reported.")
    changed_at = models.DateTimeField(null=True)
    waits = models.IntegerField(default=0, help_text="How often a change has been left to settle.")
    problem = models.TextField(default="", help_text="Why the last look gave nothing, or not all that was asked for.")
    suggested = models.TextField(db_default="", help_text="A likely time column, if the table is listed without one.")
    days = models.JSONField(null=True, help_text="The `Bookmark` that says how far its days have been read.")

    new_version: "TableVersion | None" = None  # This is saved together with the measurement that describes it.

    class Meta:
        indexes = [models.Index(fields=["dataset"], name="measured_dataset")]

    def __str__(self) -> str:
        return self.name


class TableVersion(models.Model):
    """The checksums of a small table, with which its next version is compared. No event, page or backup has them."""

    table = models.OneToOneField(MeasuredTable, models.CASCADE, primary_key=True, related_name="+")
    seen_at = models.DateTimeField(help_text="When the table was last seen to be this version.")
    checksums = models.BinaryField(help_text="Its `Checksums`, as MessagePack.")
