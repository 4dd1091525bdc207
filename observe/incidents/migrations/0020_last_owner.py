from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0019_timeline_kinds"),
    ]

    operations = [
        migrations.AddField(
            model_name="removal",
            name="owner",
            field=models.TextField(
                help_text="The last owner of an SLA or a data product, if that is known.", null=True
            ),
        ),
    ]
