from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("outbox", "0008_plain_help"),
    ]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="missed",
            field=models.IntegerField(
                db_default=0, default=0, help_text="The periods missed, in a held notice of downtime."
            ),
        ),
    ]
