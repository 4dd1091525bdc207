"""Lets go of the record of downtime, which now belongs to the monitors app."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("slas", "0007_downtime")]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[migrations.AlterModelTable("Downtime", "monitors_downtime")],
            state_operations=[migrations.DeleteModel("Downtime")],
        )
    ]
