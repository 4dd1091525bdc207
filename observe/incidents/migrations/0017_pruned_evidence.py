from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0016_verified_definition"),
    ]

    operations = [
        migrations.AddField(
            model_name="failure",
            name="pruned_before",
            field=models.DateTimeField(help_text="Its evidence from before this time may be gone.", null=True),
        ),
    ]
