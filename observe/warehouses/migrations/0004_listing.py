from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("warehouses", "0003_table_versions"),
    ]

    operations = [
        migrations.AddField(
            model_name="connection",
            name="listed_at",
            field=models.DateTimeField(help_text="When its catalogue was last searched for listed tables.", null=True),
        ),
    ]
