from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("environments", "0002_one_namespace_a_pattern"),
    ]

    operations = [
        migrations.AddField(
            model_name="environment",
            name="former_names",
            field=models.JSONField(default=list, help_text="Links that carry these names still lead here."),
        ),
    ]
