import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("lineage", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Override",
            fields=[
                ("id", models.BigIntegerField(help_text="Of the check.", primary_key=True, serialize=False)),
                (
                    "severity",
                    models.TextField(
                        blank=True,
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")],
                        default="",
                    ),
                ),
                ("retired", models.BooleanField(default=False)),
                ("changed_by", models.TextField()),
                ("changed_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField(help_text="As its tool names it.")),
                ("column", models.TextField()),
                ("tool", models.TextField(help_text='"airflow", "dbt", "great_expectations", "soda" or "other".')),
                (
                    "inferred",
                    models.BooleanField(help_text="Its latest result is known only from a task's error text."),
                ),
                (
                    "passes_silently",
                    models.BooleanField(help_text="It has been inferred, so it passes when its task completes."),
                ),
                (
                    "kind",
                    models.TextField(db_default="", help_text='The type that its tool gives it, such as "not_null".'),
                ),
                ("category", models.TextField(db_default="", help_text="See `observe.quality.categories`.")),
                (
                    "dimension",
                    models.TextField(
                        choices=[
                            ("completeness", "Completeness"),
                            ("uniqueness", "Uniqueness"),
                            ("validity", "Validity"),
                            ("consistency", "Consistency"),
                            ("timeliness", "Timeliness"),
                            ("volume", "Volume"),
                        ],
                        db_default="",
                    ),
                ),
                ("description", models.TextField(db_default="")),
                ("content", models.TextField(db_default="", help_text="Its SQL or expression.")),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("retired", "Retired"),
                            ("unknown", "No verdict yet"),
                            ("passed", "Passed"),
                            ("error", "Could not run"),
                            ("failed", "Failed"),
                        ],
                        db_default="unknown",
                    ),
                ),
                (
                    "severity",
                    models.TextField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")],
                        db_default="error",
                        help_text="After any override.",
                    ),
                ),
                ("expected", models.TextField(db_default="")),
                ("actual", models.TextField(db_default="")),
                (
                    "message",
                    models.TextField(db_default="", help_text="Why it could not run, or the task's error text."),
                ),
                ("partition", models.TextField(db_default="", help_text="Of the result that gave it its status.")),
                ("checked_at", models.DateTimeField(null=True)),
                ("failing_since", models.DateTimeField(null=True)),
                (
                    "recent",
                    models.TextField(db_default="", help_text="Up to 20 verdicts, oldest first: p, f or e for each."),
                ),
                (
                    "flips",
                    models.IntegerField(db_default=0, help_text="Changes between pass and failure within `recent`."),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        help_text="Its first table.",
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
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="checks",
                        to="lineage.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BadPartition",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("partition", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "quality_check",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="bad_partitions",
                        to="quality.check",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CheckTable",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name_id", models.BigIntegerField()),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "quality_check",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="tables",
                        to="quality.check",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="check",
            name="datasets",
            field=models.ManyToManyField(related_name="checks", through="quality.CheckTable", to="lineage.dataset"),
        ),
        migrations.CreateModel(
            name="DayTotal",
            fields=[
                ("day", models.DateField()),
                ("namespace", models.TextField()),
                ("owner", models.TextField()),
                (
                    "dimension",
                    models.TextField(
                        choices=[
                            ("completeness", "Completeness"),
                            ("uniqueness", "Uniqueness"),
                            ("validity", "Validity"),
                            ("consistency", "Consistency"),
                            ("timeliness", "Timeliness"),
                            ("volume", "Volume"),
                        ]
                    ),
                ),
                ("tool", models.TextField()),
                ("passed", models.IntegerField()),
                ("failed", models.IntegerField()),
                ("errored", models.IntegerField()),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "indexes": [models.Index(fields=["day"], name="daytotal_day")],
            },
        ),
        migrations.CreateModel(
            name="Result",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("root_id", models.BigIntegerField(help_text="The pipeline run.")),
                ("read_at", models.DateTimeField(help_text="When it read its tables.")),
                ("at", models.DateTimeField()),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("passed", "Passed"),
                            ("failed", "Failed"),
                            ("error", "Could not run"),
                            ("skipped", "Skipped"),
                            ("unknown", "No verdict"),
                        ]
                    ),
                ),
                (
                    "ambiguous",
                    models.BooleanField(
                        help_text="Skipped or could not run: the rest of its dbt invocation says which."
                    ),
                ),
                (
                    "invocation_id",
                    models.BigIntegerField(help_text="The parent run, where siblings bear on this result.", null=True),
                ),
                (
                    "interim",
                    models.BooleanField(
                        help_text="From a progress event, which later events of the run do not replace."
                    ),
                ),
                ("will_retry", models.BooleanField()),
                (
                    "severity",
                    models.TextField(
                        choices=[("info", "Info"), ("warning", "Warning"), ("error", "Error"), ("fatal", "Fatal")],
                        help_text="As it was sent.",
                    ),
                ),
                ("expected", models.TextField()),
                ("actual", models.TextField()),
                ("message", models.TextField()),
                ("partition", models.TextField(help_text="Empty for the whole table.")),
                ("definition_id", models.BigIntegerField(help_text="The document that holds its `Definition`.")),
                (
                    "quality_check",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="results",
                        to="quality.check",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="results",
                        to="lineage.run",
                    ),
                ),
            ],
            options={
                "get_latest_by": ["at", "run_id"],
            },
        ),
        migrations.CreateModel(
            name="TableDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("namespace", models.TextField()),
                ("owner", models.TextField()),
                (
                    "dimension",
                    models.TextField(
                        choices=[
                            ("completeness", "Completeness"),
                            ("uniqueness", "Uniqueness"),
                            ("validity", "Validity"),
                            ("consistency", "Consistency"),
                            ("timeliness", "Timeliness"),
                            ("volume", "Volume"),
                        ]
                    ),
                ),
                ("tool", models.TextField()),
                ("passed", models.IntegerField()),
                ("failed", models.IntegerField()),
                ("errored", models.IntegerField()),
                ("subject", models.BigIntegerField(help_text="The dataset, or the job of checks that have none.")),
            ],
            options={
                "get_latest_by": ["day"],
                "indexes": [
                    models.Index(fields=["subject", "day"], name="tableday_subject"),
                    models.Index(
                        condition=models.Q(("failed__gt", 0), ("errored__gt", 0), _connector="OR"),
                        fields=["day"],
                        name="tableday_bad",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="TableQuality",
            fields=[
                (
                    "dataset",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="quality",
                        serialize=False,
                        to="lineage.dataset",
                    ),
                ),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("unchecked", "Unchecked"),
                            ("valid", "Valid"),
                            ("warning", "Warning"),
                            ("execution_error", "Check could not run"),
                            ("error", "Error"),
                            ("fatal", "Fatal"),
                        ]
                    ),
                ),
                ("passed", models.IntegerField()),
                ("failed", models.IntegerField()),
                ("errored", models.IntegerField()),
                ("checked_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [models.Index(fields=["status"], name="table_status")],
            },
        ),
        migrations.AddIndex(
            model_name="check",
            index=models.Index(fields=["status", "id"], name="check_status"),
        ),
        migrations.AddIndex(
            model_name="check",
            index=models.Index(condition=models.Q(("flips__gt", 0)), fields=["flips"], name="check_flips"),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(fields=["quality_check", "at", "run"], name="result_check"),
        ),
        migrations.AddIndex(
            model_name="result",
            index=models.Index(
                condition=models.Q(("invocation_id__isnull", False)), fields=["invocation_id"], name="result_invocation"
            ),
        ),
    ]
