from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0005_fill_destinations")]

    operations = [
        migrations.RemoveConstraint("recipientstate", "told_once"),
        *(migrations.RemoveField("route", name) for name in ("emails", "slack", "webhook", "secret")),
        *(
            migrations.RemoveField(model, name)
            for model in ("message", "recipientstate")
            for name in ("channel", "address")
        ),
        *(
            migrations.AlterField(
                model, "destination", models.ForeignKey("alerts.destination", models.PROTECT, related_name="+")
            )
            for model in ("message", "recipientstate")
        ),
        migrations.AddConstraint(
            "recipientstate", models.UniqueConstraint(fields=("incident", "destination"), name="recipient_state_once")
        ),
    ]
