from django.db import models


class Heartbeat(models.Model):
    """One row: when a worker last ran a task from beat, which shows that beat, the broker and a worker all run."""

    at = models.DateTimeField()


class SharedKey(models.Model):
    """One row: the secret key of all servers on this database, unless OBSERVE_SECRET_KEY gives them one."""

    value = models.TextField()
