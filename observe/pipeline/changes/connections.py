"""Applies a change of a connection to the anomalies that were found through it."""

from django.db.models import Q

from observe.monitors.models import Anomaly
from observe.warehouses.models import MeasuredTable


def withdraw_values() -> None:
    """Takes the values out of the anomalies of the tables whose connection does not show values any more."""
    shown = MeasuredTable.objects.filter(connection__show_values=True, dataset__isnull=False).values("dataset")
    with_values = Anomaly.objects.filter(~Q(sentence_with_values="") | Q(segment_value__isnull=False))
    with_values.exclude(subject__in=shown).update(sentence_with_values="", segment_value=None)
