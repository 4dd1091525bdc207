"""Takes over the table of downtime that the SLA app made."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("monitors", "0004_column_monitors"), ("slas", "0008_hand_over_downtime")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Downtime",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("started_at", models.DateTimeField(unique=True)),
                        ("ended_at", models.DateTimeField()),
                    ],
                )
            ]
        )
    ]
