from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("lineage", "0014_job_labels"),
        ("quality", "0010_partition_overrides"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("outcome__in", ["failed", "error"])),
                fields=["quality_check", "at", "run"],
                name="result_bad",
            ),
        ),
    ]
