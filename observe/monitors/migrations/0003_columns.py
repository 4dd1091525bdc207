from django.apps.registry import Apps
from django.db import migrations, models


def forget_monitors_of_single_figures(apps: Apps, schema_editor: object) -> None:
    """A profiled column now has one monitor, which learns from the stored profiles."""
    apps.get_model("monitors", "Memory").objects.filter(measure__startswith="measured ").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("monitors", "0002_memories"),
    ]

    operations = [
        migrations.AddField(
            model_name="anomaly",
            name="figure",
            field=models.TextField(db_default="", help_text="For a column's monitor, the figure that was unusual."),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="past",
            field=models.BooleanField(
                db_default=False, help_text="It was found in a table's history, and mails nobody."
            ),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="related",
            field=models.TextField(db_default="", help_text="The name of the table that lacks the matching rows."),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="seen_at",
            field=models.DateTimeField(
                help_text="For a day's rows, when the table is known to have held them.", null=True
            ),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="segment_column",
            field=models.TextField(db_default="", help_text="The unusual or missing rows share a value of this."),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="segment_value",
            field=models.TextField(help_text="Only for editors, and only with `show_values`.", null=True),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="sentence_with_values",
            field=models.TextField(db_default="", help_text="Only for editors, and only with `show_values`."),
        ),
        migrations.AddField(
            model_name="anomaly",
            name="sql",
            field=models.TextField(db_default="", help_text="A query for a person to run, which shows the values."),
        ),
        migrations.AddField(
            model_name="measurement",
            name="figure",
            field=models.TextField(db_default="", help_text="A column's monitor judges several figures of each day."),
        ),
        migrations.AlterField(
            model_name="anomaly",
            name="sentence",
            field=models.TextField(help_text="Names stand between backticks. It holds no value of a row."),
        ),
        migrations.RunPython(forget_monitors_of_single_figures, migrations.RunPython.noop),
    ]
