from django.db import models


class HistoryState(models.Model):
    """The one row that says how the stored history was derived. A database that no command has opened has none."""

    derivation_version = models.IntegerField(help_text="The `DERIVATION_VERSION` that derived it, or is doing so now.")
    pruned_before = models.DateTimeField(null=True, help_text="Events from before this time may have been deleted.")
    replayed_at = models.DateTimeField(null=True, help_text="When the latest rebuild had folded every event.")


class FirstSeen(models.Model):
    """Carries the `first_seen` of a name or an edge through a rebuild, since the event behind it may be pruned."""

    id = models.BigIntegerField(primary_key=True, help_text="Of the name or the edge.")
    at = models.DateTimeField()


class ImportPosition(models.Model):
    """How far an import from another server has come."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the server's address.")
    at = models.DateTimeField(help_text="Every event before this time is stored.")
