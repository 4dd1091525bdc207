from django.db import models

PRODUCTION = "production"  # This is the environment of whatever no pattern assigns to another.
PRODUCT_OR_SUBJECT = "product or subject"  # This `ENVIRONMENT_KEY` is that of an SLA, which is on either.


class Environment(models.Model):
    """A name, and the patterns that claim datasets and jobs for it.

    Change these through `observe.pipeline.changes.environments`.
    """

    name = models.CharField(max_length=40, unique=True)
    datasets = models.JSONField(default=list, help_text="Each has a pattern for `namespace` and one for `name`.")
    jobs = models.JSONField(default=list, help_text="As `datasets`.")
    former_names = models.JSONField(default=list, help_text="Links that carry these names still lead here.")

    def __str__(self) -> str:
        return self.name


class Assignment(models.Model):
    """The environment of a dataset, a job, a check or an incident. Whatever has no row is in production.

    A dataset has a row for each of its names, so that an id from before a merge still finds its environment.
    """

    id = models.BigIntegerField(primary_key=True, help_text="Of the name, the job or the check.")
    environment = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["environment", "id"], name="assignment_environment")]
