"""Records who made each of a person's decisions about a check, and when."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("quality", "0006_result_period"),
    ]

    operations = [
        migrations.AddField(
            model_name="override",
            name="lowered_at",
            field=models.DateTimeField(help_text="When a person made it count as info, while it does.", null=True),
        ),
        migrations.AddField(
            model_name="override",
            name="lowered_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="override",
            name="lowered_from",
            field=models.TextField(db_default="", default="", help_text="What `severity` was until then."),
        ),
        migrations.AddField(
            model_name="override",
            name="retired_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="override",
            name="retired_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="override",
            name="severity_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="override",
            name="changed_by",
            field=models.TextField(help_text="Who made the latest change of any kind."),
        ),
    ]
