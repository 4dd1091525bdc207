"""Gives models plain names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("lineage", "0001_initial")]

    operations = [
        migrations.RenameModel("Mark", "RefreshRequest"),
        migrations.RenameModel("LateMark", "DeferredRefresh"),
        migrations.RenameModel("Link", "Symlink"),
        migrations.RenameModel("Tally", "LogCount"),
    ]
