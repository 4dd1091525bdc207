from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0017_pruned_evidence"),
    ]

    operations = [
        migrations.AddField(
            model_name="impact",
            name="mended_at",
            field=models.DateTimeField(help_text="When a run or a check showed that it was mended.", null=True),
        ),
        migrations.AddField(
            model_name="incident",
            name="impact_revision",
            field=models.IntegerField(db_default=0, default=0, help_text="Rises whenever the impact turns stale."),
        ),
    ]
