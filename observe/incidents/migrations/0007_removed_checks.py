"""Lets the link to a check that is gone say so."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0006_describe_past"),
    ]

    operations = [
        migrations.AlterField(
            model_name="removal",
            name="reason",
            field=models.TextField(
                choices=[
                    ("withdrawn", "This incident was withdrawn"),
                    ("pruned", "This incident was deleted"),
                    ("check", "This check is gone"),
                    ("sla", "This SLA was deleted"),
                    ("product", "This data product was deleted"),
                ]
            ),
        ),
    ]
