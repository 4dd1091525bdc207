"""Lets routes name environments, and remembers the alerts that were withheld from production."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0002_plain_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="WithheldAlert",
            fields=[
                ("incident_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="route",
            name="environments",
            field=models.JSONField(db_default=[], default=list, help_text="Names. With none, it takes production."),
        ),
    ]
