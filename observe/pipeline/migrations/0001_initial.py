from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="HistoryState",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "derivation_version",
                    models.IntegerField(help_text="The `DERIVATION_VERSION` that derived it, or is doing so now."),
                ),
                (
                    "pruned_before",
                    models.DateTimeField(help_text="Events from before this time may have been deleted.", null=True),
                ),
                (
                    "replayed_at",
                    models.DateTimeField(help_text="When the latest rebuild had folded every event.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FirstSeen",
            fields=[
                ("id", models.BigIntegerField(help_text="Of the name or the edge.", primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
    ]
