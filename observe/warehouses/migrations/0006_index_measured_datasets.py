from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("lineage", "0014_job_labels"),
        ("warehouses", "0005_checks"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="measuredtable",
            index=models.Index(fields=["dataset"], name="measured_dataset"),
        ),
    ]
