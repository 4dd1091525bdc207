from django.db import models


class HistoryState(models.Model):
    """The one row that says how the stored history was derived. A database that no command has opened has none."""

    class Stage(models.TextChoices):
        SCRUB = "scrub", "removing secrets from old events"
        FOLD = "fold", "reading old events again"
        REFRESH = "refresh", "checking each table and job"

    derivation_version = models.IntegerField(help_text="The `DERIVATION_VERSION` that derived it, or is doing so now.")
    pruned_before = models.DateTimeField(null=True, help_text="Events from before this time may have been deleted.")
    stage = models.TextField(choices=Stage, db_default="", default="", help_text="Of the rebuild, if there is one.")
    position = models.BigIntegerField(db_default=0, default=0, help_text="The last id that the stage has done.")
    last_ids = models.JSONField(db_default={}, default=dict, help_text="See `observe.pipeline.refolding.LastIds`.")


class RemovedWord(models.Model):
    """A word that a rebuild has redacted in an event, and has yet to remove from the places that quote it."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the word.")


class FirstSeen(models.Model):
    """Carries the `first_seen` of a name or an edge through a rebuild, since the event behind it may be pruned."""

    id = models.BigIntegerField(primary_key=True, help_text="Of the name or the edge.")
    at = models.DateTimeField()


class ImportPosition(models.Model):
    """How far an import from another server has come."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the server's address.")
    at = models.DateTimeField(help_text="Every event before this time is stored.")
