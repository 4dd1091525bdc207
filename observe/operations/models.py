from django.db import models


class Pulse(models.Model):
    """One row: when a worker last ran a task from beat, which shows that beat, the broker and a worker all run."""

    at = models.DateTimeField()
