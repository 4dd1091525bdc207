"""Records how each failure and incident ended, and what became of things that were deleted."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0004_parting"),
    ]

    operations = [
        migrations.AddField(
            model_name="failure",
            name="ended_by",
            field=models.TextField(
                db_default="", help_text="Who ended it. For an open anomaly, who last changed its rules."
            ),
        ),
        migrations.AddField(
            model_name="incident",
            name="ended_by",
            field=models.TextField(db_default="", default="", help_text="Empty unless a person ended it."),
        ),
        migrations.AddField(
            model_name="incident",
            name="ending",
            field=models.TextField(
                choices=[
                    ("recovered", "Recovered"),
                    ("retired", "Retired"),
                    ("dropped", "Table dropped"),
                    ("quiet", "Not reported"),
                    ("lowered", "Now info"),
                    ("new_normal", "New normal"),
                    ("expected", "Expected"),
                    ("dormant", "Dormant"),
                    ("switched_off", "Switched off"),
                    ("paused", "SLA paused"),
                    ("edited", "SLA edited"),
                    ("deleted", "SLA deleted"),
                    ("aged_out", "Aged out"),
                    ("by_hand", "Closed by hand"),
                    ("withdrawn", "Withdrawn"),
                ],
                db_default="",
                default="",
                help_text="Empty while it is open.",
            ),
        ),
        migrations.AlterField(
            model_name="failure",
            name="ending",
            field=models.TextField(
                choices=[
                    ("recovered", "Recovered"),
                    ("retired", "Retired"),
                    ("dropped", "Table dropped"),
                    ("quiet", "Not reported"),
                    ("lowered", "Now info"),
                    ("new_normal", "New normal"),
                    ("expected", "Expected"),
                    ("dormant", "Dormant"),
                    ("switched_off", "Switched off"),
                    ("paused", "SLA paused"),
                    ("edited", "SLA edited"),
                    ("deleted", "SLA deleted"),
                    ("aged_out", "Aged out"),
                    ("by_hand", "Closed by hand"),
                    ("withdrawn", "Withdrawn"),
                ],
                db_default="",
                help_text="A recovery may leave it empty.",
            ),
        ),
        migrations.AlterField(
            model_name="timelineentry",
            name="kind",
            field=models.TextField(
                choices=[
                    ("opened", "Opened"),
                    ("failed", "Failed"),
                    ("recovered", "Recovered"),
                    ("ended", "Ended"),
                    ("origin", "Origin"),
                    ("merged", "Merged"),
                    ("resolved", "Resolved"),
                    ("closed", "Closed"),
                    ("reopened", "Reopened"),
                    ("acknowledged", "Acknowledged"),
                    ("assigned", "Assigned"),
                    ("muted", "Muted"),
                    ("marked", "Marked"),
                    ("comment", "Comment"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="Removal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.BigIntegerField(help_text="The id that it had.")),
                (
                    "reason",
                    models.TextField(
                        choices=[
                            ("withdrawn", "This incident was withdrawn"),
                            ("pruned", "This incident was deleted"),
                            ("sla", "This SLA was deleted"),
                            ("product", "This data product was deleted"),
                        ]
                    ),
                ),
                ("at", models.DateTimeField()),
                ("by", models.TextField(help_text="Empty unless a person did it.")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("subject", "reason"), name="removal_once")],
            },
        ),
    ]
