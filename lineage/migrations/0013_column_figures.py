from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("lineage", "0012_run_place"),
    ]

    operations = [
        migrations.AddField(
            model_name="observation",
            name="day",
            field=models.DateField(
                help_text="Set if the profile has figures of columns, which are of this day.", null=True
            ),
        ),
        migrations.AddIndex(
            model_name="observation",
            index=models.Index(
                condition=models.Q(("day__isnull", False)),
                fields=["dataset", "at", "subject", "name_id"],
                name="observation_columns",
            ),
        ),
    ]
