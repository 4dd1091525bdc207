"""Records the kind of each period and miss, how a miss ended, and what is still owed after an edit."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("slas", "0003_hand_over_products"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="period",
            name="period_once",
        ),
        migrations.AddField(
            model_name="miss",
            name="ended_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="miss",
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
                help_text="Empty unless it was no recovery.",
            ),
        ),
        migrations.AddField(
            model_name="miss",
            name="kind",
            field=models.TextField(
                choices=[
                    ("deadline", "Deadline"),
                    ("freshness", "Freshness"),
                    ("duration", "Duration"),
                    ("quality", "Quality"),
                ],
                default="",
                help_text="That of the SLA at the time.",
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="period",
            name="kind",
            field=models.TextField(
                choices=[
                    ("deadline", "Deadline"),
                    ("freshness", "Freshness"),
                    ("duration", "Duration"),
                    ("quality", "Quality"),
                ],
                default="",
                help_text="That of the SLA at the time.",
            ),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="sla",
            name="carried_from",
            field=models.DateTimeField(
                help_text="Set where it was missed when they began: what was owed from this time on is still owed.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="sla",
            name="changed_by",
            field=models.TextField(db_default="", default="", help_text="Who gave it those terms."),
        ),
        migrations.AlterField(
            model_name="sla",
            name="recent",
            field=models.TextField(
                default="", help_text="Up to 100 periods of its kind, oldest first: m for met, x for missed."
            ),
        ),
        migrations.AddConstraint(
            model_name="period",
            constraint=models.UniqueConstraint(fields=("sla", "at", "run_id", "kind"), name="period_once"),
        ),
    ]
