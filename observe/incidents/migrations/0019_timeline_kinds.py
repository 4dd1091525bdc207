from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0018_impact_revision"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="timelineentry",
            index=models.Index(fields=["kind", "at"], name="timeline_kind"),
        ),
    ]
