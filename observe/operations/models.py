from django.db import models


class Heartbeat(models.Model):
    """Its one row says when a worker last ran a task from beat, which shows that beat, the broker and a worker run."""

    at = models.DateTimeField()


class SharedKey(models.Model):
    """Its one row holds the secret key of all servers on this database, unless OBSERVE_SECRET_KEY gives them one."""

    value = models.TextField()
