"""Adds destinations. The next migration fills them in, and the one after it removes what they replace."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0003_environments")]

    operations = [
        migrations.CreateModel(
            name="Destination",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A hash of the channel, the address and the options.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("channel", models.TextField(help_text="The name of one of `observe.alerts.channels`.")),
                ("address", models.TextField(help_text="Where this is a secret, it is emptied once no route has it.")),
                ("options", models.JSONField(default=dict, help_text="Whatever else the channel needs to send there.")),
                (
                    "paused_until",
                    models.DateTimeField(help_text="Because of its rate limit, or at its own request.", null=True),
                ),
            ],
        ),
        migrations.AddField(
            "route", "destinations", models.ManyToManyField(related_name="routes", to="alerts.destination")
        ),
        *(
            migrations.AddField(
                model,
                "destination",
                models.ForeignKey("alerts.destination", models.PROTECT, null=True, related_name="+"),
            )
            for model in ("message", "recipientstate")
        ),
        migrations.AddField(
            "message", "parts", models.JSONField(default=list, help_text="Each `Part` of it, for as long as it waits.")
        ),
        migrations.AddField(
            "recipientstate",
            "subscriptions",
            models.JSONField(default=list, help_text="By which they heard. See `observe.alerts.audience`."),
        ),
    ]
