from django.db import models


class Notice(models.Model):
    """A change that may be worth an alert. Rows are never updated, so no writer waits for another."""

    class Topic(models.TextChoices):
        INCIDENT = "incident"
        ACKNOWLEDGED = "acknowledged"
        ESCALATION = "escalation"
        ENDED_SILENTLY = "ended_silently"
        RISK = "risk"
        DOWNTIME = "downtime"
        SUMMARY = "summary"
        HOLDS = "holds"  # What is in maintenance may have changed. It has no subject.

    topic = models.TextField(choices=Topic)
    subject = models.BigIntegerField(db_index=True, help_text="The id of the incident or the SLA.")
    state = models.TextField(help_text="An incident's state, the deadline at risk, or the number of periods missed.")
    missed = models.IntegerField(default=0, db_default=0, help_text="The periods missed, in a held notice of downtime.")
    due_at = models.DateTimeField(db_index=True)
