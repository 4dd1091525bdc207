"""Redacts the secrets that earlier releases did not recognise, and corrects the times that lay in the future."""

from django.db import migrations

from observe.pipeline.scrubbing.scrub import scrub


class Migration(migrations.Migration):
    dependencies = [
        ("pipeline", "0002_describe_format_1"),
        ("lineage", "0003_clocks_and_warnings"),
        ("alerts", "0002_plain_names"),
        ("incidents", "0003_anomalies"),
        ("monitors", "0001_initial"),
        ("products", "0001_initial"),
        ("quality", "0002_monitor_status"),
        ("slas", "0003_hand_over_products"),
    ]

    operations = [migrations.RunPython(scrub, migrations.RunPython.noop)]
