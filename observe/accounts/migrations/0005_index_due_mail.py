from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_sso"),
    ]

    operations = [
        migrations.AlterField(
            model_name="signinlink",
            name="mail_due_at",
            field=models.DateTimeField(db_index=True, help_text="Also the end of a sender's lease.", null=True),
        ),
    ]
