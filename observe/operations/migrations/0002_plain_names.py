"""Gives models plain names."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("operations", "0001_initial")]

    operations = [
        migrations.RenameModel("Pulse", "Heartbeat"),
    ]
