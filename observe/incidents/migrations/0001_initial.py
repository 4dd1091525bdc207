import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("lineage", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("state", models.TextField(choices=[("open", "Open"), ("resolved", "Resolved"), ("merged", "Merged")])),
                ("title", models.TextField(help_text="What broke and where it began, in plain text.")),
                (
                    "severity",
                    models.TextField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")],
                        help_text="Of its worst failure.",
                    ),
                ),
                ("key", models.BigIntegerField(help_text="See `Failure.key`.")),
                ("answer", models.JSONField(help_text="See `origin`.")),
                ("owners", models.JSONField(default=list, help_text="Of the origin.")),
                (
                    "impact_count",
                    models.IntegerField(default=0, help_text="Datasets downstream that have read the bad data."),
                ),
                ("impact_stale", models.BooleanField(default=False)),
                ("impact_live_at", models.DateTimeField(help_text="See `Failure.live_at`.", null=True)),
                ("opened_at", models.DateTimeField(help_text="Event time of its first failure.")),
                ("resolved_at", models.DateTimeField(null=True)),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.TextField(default="")),
                ("muted_until", models.DateTimeField(null=True)),
                (
                    "dismissed",
                    models.JSONField(default=list, help_text="Ids of the failures that a person resolved it over."),
                ),
                (
                    "stated_origin",
                    models.JSONField(help_text="The candidate that a person named as the real origin.", null=True),
                ),
                (
                    "assignee",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.job",
                    ),
                ),
                (
                    "merged_into",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="absorbed",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Impact",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "columns",
                    models.JSONField(help_text="Empty where whole rows are affected, or the columns are not known."),
                ),
                ("depth", models.IntegerField(help_text="0 is the origin itself.")),
                ("has_read", models.BooleanField(help_text="Otherwise it will read the bad data on its next run.")),
                ("active", models.BooleanField(default=True, help_text="The incident is open.")),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="impacts",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.job",
                    ),
                ),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="impacts", to="incidents.incident"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Failure",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("check", "Failed check"),
                            ("check_error", "Check could not run"),
                            ("job", "Failed job"),
                            ("sla", "Missed SLA"),
                        ]
                    ),
                ),
                ("subject", models.BigIntegerField(help_text="The id of the check, job or SLA.")),
                ("partition", models.TextField(default="", help_text="Of a check; for a mapped task, its index.")),
                ("name", models.TextField(help_text="Of the check, job or SLA.")),
                (
                    "severity",
                    models.TextField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")]
                    ),
                ),
                ("started_at", models.DateTimeField()),
                ("traced_at", models.DateTimeField(help_text="The time of the result or run that is traced.")),
                ("last_at", models.DateTimeField(help_text="When it last failed.")),
                ("ended_at", models.DateTimeField(null=True)),
                ("answer", models.JSONField(help_text="See `trace`.", null=True)),
                (
                    "key",
                    models.BigIntegerField(
                        help_text="Of its origin: only failures with one key can share a cause.", null=True
                    ),
                ),
                (
                    "revision",
                    models.IntegerField(
                        default=0, help_text="Rises with each change, so that a stale review is dropped."
                    ),
                ),
                ("due", models.BooleanField(default=True, help_text="It changed, and its incident has yet to follow.")),
                ("retrace", models.BooleanField(default=True, help_text="Its evidence changed.")),
                (
                    "retracted",
                    models.BooleanField(default=False, help_text="Later events showed that it never happened."),
                ),
                (
                    "live_at",
                    models.DateTimeField(
                        help_text="Set where the change came from live events, and may alert.", null=True
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "incident",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="failures",
                        to="incidents.incident",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("opened", "Opened"),
                            ("failed", "Failed"),
                            ("recovered", "Recovered"),
                            ("origin", "Origin"),
                            ("merged", "Merged"),
                            ("resolved", "Resolved"),
                            ("reopened", "Reopened"),
                            ("acknowledged", "Acknowledged"),
                            ("assigned", "Assigned"),
                            ("muted", "Muted"),
                            ("comment", "Comment"),
                        ]
                    ),
                ),
                ("author", models.TextField(default="", help_text="Empty unless a person did it.")),
                ("text", models.TextField()),
                (
                    "incident",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="entries", to="incidents.incident"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reliance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("dataset_id", models.BigIntegerField()),
                ("until", models.DateTimeField()),
                (
                    "failure",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="incidents.failure"
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["state", "opened_at"], name="incident_state"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(fields=["opened_at"], name="incident_opened"),
        ),
        migrations.AddIndex(
            model_name="incident",
            index=models.Index(condition=models.Q(("impact_stale", True)), fields=["id"], name="incident_impact_stale"),
        ),
        migrations.AddIndex(
            model_name="impact",
            index=models.Index(condition=models.Q(("active", True)), fields=["dataset"], name="impact_active"),
        ),
        migrations.AddIndex(
            model_name="failure",
            index=models.Index(fields=["subject", "ended_at"], name="failure_subject"),
        ),
        migrations.AddIndex(
            model_name="failure",
            index=models.Index(fields=["key", "ended_at"], name="failure_key"),
        ),
        migrations.AddIndex(
            model_name="failure",
            index=models.Index(condition=models.Q(("due", True)), fields=["id"], name="failure_due"),
        ),
        migrations.AddIndex(
            model_name="reliance",
            index=models.Index(fields=["dataset_id", "until"], name="reliance_dataset"),
        ),
    ]
