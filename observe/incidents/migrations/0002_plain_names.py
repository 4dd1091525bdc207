"""Gives models plain names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("incidents", "0001_initial")]

    operations = [
        migrations.RenameModel("Reliance", "TraceDependency"),
        migrations.RenameModel("Entry", "TimelineEntry"),
    ]
