"""Counts each day of results under an environment."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("quality", "0002_monitor_status"),
    ]

    operations = [
        migrations.AddField(
            model_name="daytotal",
            name="environment",
            field=models.TextField(db_default="production"),
        ),
        migrations.AddField(
            model_name="tableday",
            name="environment",
            field=models.TextField(db_default="production"),
        ),
    ]
