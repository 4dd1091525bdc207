"""Gives models plain names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("lineage", "0001_initial")]

    operations = [
        migrations.RenameModel("Mark", "RefreshRequest"),
        migrations.RenameModel("LateMark", "DeferredRefresh"),
        migrations.RenameModel("Link", "Symlink"),
        migrations.RenameModel("Tally", "LogCount"),
        migrations.AlterField(
            "dataset",
            "namespace_id",
            models.BigIntegerField(db_index=True, help_text="See `lineage.core.names.namespace_id`."),
        ),
        migrations.AlterField(
            "run",
            "id",
            models.BigIntegerField(
                help_text="`lineage.core.ids.run_key` of the id that was sent.", primary_key=True, serialize=False
            ),
        ),
        migrations.AlterField(
            "run",
            "task_states",
            models.JSONField(help_text="The scheduler's final state for each child, by job name.", null=True),
        ),
    ]
