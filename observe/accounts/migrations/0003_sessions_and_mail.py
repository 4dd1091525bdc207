import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_plain_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="signinlink",
            name="issued_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="mail_attempts",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="mail_digest",
            field=models.CharField(default="", help_text="Of the secret in its latest email.", max_length=64),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="mail_due_at",
            field=models.DateTimeField(help_text="Also the end of a sender's lease.", null=True),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="mail_error",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="user",
            name="session_generation",
            field=models.IntegerField(db_default=0, default=0, help_text="Raising it ends every session."),
        ),
    ]
