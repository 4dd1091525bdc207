from django.apps.registry import Apps
from django.db import migrations, models


def hide_where_events_have_come(apps: Apps, schema_editor: object) -> None:
    """An installation that is already in use is not led through its first steps."""
    if apps.get_model("lineage", "Event").objects.exists():
        apps.get_model("accounts", "FirstStepsHidden").objects.create(id=1)


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_index_due_mail"),
        ("lineage", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="FirstStepsHidden",
            fields=[("id", models.IntegerField(primary_key=True, serialize=False))],
        ),
        migrations.RunPython(hide_where_events_have_come, migrations.RunPython.noop),
    ]
