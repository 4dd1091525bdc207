from django.apps.registry import Apps
from django.db import migrations, models


def keep_queries_as_they_are(apps: Apps, schema_editor: object) -> None:
    apps.get_model("warehouses", "Connection").objects.update(thorough=False)


class Migration(migrations.Migration):
    dependencies = [
        ("warehouses", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="show_values",
            field=models.BooleanField(default=False, help_text="Editors may see the common values of a column."),
        ),
        migrations.AddField(
            model_name="connection",
            name="thorough",
            field=models.BooleanField(
                default=True,
                help_text="False if an earlier release added it, until its operator asks for the newer queries.",
            ),
        ),
        migrations.AddField(
            model_name="measuredtable",
            name="days",
            field=models.JSONField(help_text="The `Bookmark` that says how far its days have been read.", null=True),
        ),
        migrations.AddField(
            model_name="measuredtable",
            name="suggested",
            field=models.TextField(
                db_default="", help_text="A likely time column, if the table is listed without one."
            ),
        ),
        migrations.RunPython(keep_queries_as_they_are, migrations.RunPython.noop),
    ]
