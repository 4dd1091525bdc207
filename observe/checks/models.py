from django.db import models

from lineage.core.names import DatasetName
from lineage.events.datasets import column_key
from observe.incidents.models import Incident
from observe.quality.terms import Severity


class Kind(models.TextChoices):
    """Each value is the type that a result's event carries, from which the check gets its category."""

    NOT_NULL = "not_null"
    UNIQUE = "unique"
    ONE_OF = "in_set"
    RANGE = "between"
    REFERENCES = "relationships"
    ROWS = "row_count"
    AGE = "freshness"
    SQL = "custom_sql"


class CheckRule(models.Model):
    """A check that a person has stated, and when it next runs. Its results belong to a `Check` of the same name."""

    name = models.CharField(max_length=200)
    namespace = models.TextField()
    table = models.TextField()
    name_id = models.BigIntegerField(help_text="Of the table's name.")
    kind = models.TextField(choices=Kind)
    column = models.TextField(default="")
    columns = models.JSONField(default=list, help_text="The columns of a key that has several.")
    one_of = models.JSONField(default=list)
    min = models.FloatField(null=True)
    max = models.FloatField(null=True)
    parent_namespace = models.TextField(default="")
    parent_table = models.TextField(default="")
    parent_id = models.BigIntegerField(null=True, db_index=True, help_text="Of the name of the table referred to.")
    references_column = models.TextField(default="")
    min_rows = models.BigIntegerField(null=True)
    max_rows = models.BigIntegerField(null=True)
    max_age = models.DurationField(null=True)
    sql = models.TextField(default="")
    severity = models.TextField(choices=Severity, default=Severity.ERROR.value)
    tolerance = models.FloatField(null=True, help_text="The percentage of the rows that may fail.")
    time_column = models.TextField(default="")
    window = models.DurationField(null=True)
    changed_by = models.TextField(default="")

    due_at = models.DateTimeField(null=True, db_index=True, help_text="When it runs next, unless a write comes first.")
    leased_until = models.DateTimeField(null=True)
    asked = models.BigIntegerField(default=0, help_text="How often a write or a person has asked for a run.")
    answered = models.BigIntegerField(default=0, help_text="What `asked` was when its last run began.")
    written_at = models.DateTimeField(null=True, help_text="The event time of the last write that asked for a run.")
    result_at = models.DateTimeField(null=True, help_text="The event time of its last result.")
    stored_at = models.DateTimeField(null=True, help_text="When its last result entered the event log.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name_id", "name"], name="check_rule_name")]

    def __str__(self) -> str:
        return f"{self.name} on {self.table}"

    @property
    def dataset(self) -> DatasetName:
        return DatasetName(self.namespace, self.table)

    @property
    def parent(self) -> DatasetName | None:
        return DatasetName(self.parent_namespace, self.parent_table) if self.parent_table else None

    @property
    def named_columns(self) -> list[str]:
        return self.columns or ([self.column] if self.column else [])

    @property
    def keys(self) -> list[str]:
        return list(map(column_key, self.named_columns))

    @property
    def is_waiting(self) -> bool:
        return self.asked > self.answered


class Trial(models.Model):
    """The check that failed at an incident's origin, of those that had held there before the fault."""

    incident = models.OneToOneField(Incident, models.CASCADE, primary_key=True, related_name="trial")
    origin = models.TextField(default="", help_text="The origin that was tried. With another, the trial is repeated.")
    leased_until = models.DateTimeField(null=True)
    at = models.DateTimeField(null=True)
    tried = models.IntegerField(default=0, help_text="How many checks gave a verdict.")
    entry = models.JSONField(null=True, help_text="The check, as in a file. Empty if none failed.")
    actual = models.TextField(default="")
    basis = models.TextField(default="", help_text="Why it should pass on good data.")
    has_values = models.BooleanField(default=False, help_text="It names values that only editors may see.")
