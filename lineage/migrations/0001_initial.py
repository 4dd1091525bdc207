import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name_id", models.BigIntegerField(db_index=True)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("other_id", models.BigIntegerField(db_index=True)),
                ("other_namespace", models.TextField()),
                ("other_name", models.TextField()),
                ("created_by", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Dataset",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("namespace_id", models.BigIntegerField(db_index=True, help_text="See `lineage.names.namespace_id`.")),
                (
                    "sort_name",
                    models.CharField(db_index=True, help_text="The start of the name, in lower case.", max_length=200),
                ),
                ("first_seen", models.DateTimeField(null=True)),
                ("last_seen", models.DateTimeField(null=True)),
                ("description", models.TextField(db_default="")),
                (
                    "owners",
                    models.JSONField(
                        db_default=[], default=list, help_text="Its own, or else those of the job writing it."
                    ),
                ),
                ("tags", models.JSONField(db_default=[], default=list, help_text='Each is "key" or "key:value".')),
                (
                    "columns",
                    models.JSONField(db_default=[], default=list, help_text="Each has name, type and description."),
                ),
                ("column_names", models.TextField(db_default="", help_text="In lower case, one a line, for search.")),
                (
                    "complete_schema",
                    models.BooleanField(db_default=False, help_text="Otherwise `columns` may leave some out."),
                ),
                ("is_view", models.BooleanField(db_default=False)),
                ("dropped", models.BooleanField(db_default=False)),
                ("last_written_at", models.DateTimeField(null=True)),
                ("row_count", models.BigIntegerField(help_text="Of its last write.", null=True)),
                ("reader_count", models.IntegerField(db_default=0, help_text="Jobs that read it and write something.")),
            ],
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("body", models.TextField(help_text="JSON.")),
                (
                    "used_on",
                    models.DateField(
                        help_text="No row of a later time refers to it, so retention knows when it can go."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Facet",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("subject", models.BigIntegerField(db_index=True)),
                ("name", models.TextField(help_text='A name that starts with "~" is derived here, and was not sent.')),
                ("at", models.DateTimeField()),
                ("tie", models.BigIntegerField(help_text="Orders facets of the same time.")),
                ("value", models.JSONField(help_text="Null once deleted.", null=True)),
            ],
        ),
        migrations.CreateModel(
            name="LateMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.BigIntegerField()),
                ("since", models.DateTimeField()),
                ("live_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name_id", models.BigIntegerField(db_index=True, help_text="The name that is shown by preference.")),
                ("other_id", models.BigIntegerField(db_index=True)),
                (
                    "nickname",
                    models.BooleanField(help_text="The other name does not exist in the store, so it is never shown."),
                ),
                ("last_seen", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                ("id", models.BigIntegerField(help_text="Of the dataset or job.", primary_key=True, serialize=False)),
                ("since", models.DateTimeField(help_text="The earliest event time that changed.")),
                (
                    "live_at",
                    models.DateTimeField(help_text="When the oldest live event behind it was accepted.", null=True),
                ),
                (
                    "held_until",
                    models.DateTimeField(
                        help_text="Set while an import that will mark it again is running.", null=True
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rejection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("received_at", models.DateTimeField()),
                ("sender", models.TextField(help_text="The name of the token.")),
                ("reason", models.TextField()),
                ("excerpt", models.TextField(help_text="The start of the body, redacted.")),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("count", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "digest",
                    models.UUIDField(help_text="Of the redacted content, so that a repeat is dropped.", unique=True),
                ),
                (
                    "subject",
                    models.BigIntegerField(
                        help_text="The run, job or dataset that it is about. A step's is its task's run."
                    ),
                ),
                ("at", models.DateTimeField(help_text="Its eventTime.")),
                ("received_at", models.DateTimeField()),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[(0, "Folded"), (1, "Waiting"), (2, "Waiting to be folded again"), (3, "Set Aside")]
                    ),
                ),
                (
                    "superseded",
                    models.BooleanField(db_default=False, help_text="A progress event that later ones wholly replace."),
                ),
                ("error", models.TextField(db_default="", help_text="Why it was set aside.")),
                ("body", models.BinaryField(help_text="Redacted JSON, compressed with zstd.")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["subject", "superseded"], name="event_subject"),
                    models.Index(condition=models.Q(("state__gt", 0)), fields=["state", "id"], name="event_queue"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("sort_name", models.CharField(db_index=True, max_length=200)),
                ("integration", models.TextField(db_default="", help_text='"airflow", "dbt", "spark" and so on.')),
                ("kind", models.TextField(db_default="", help_text='"dag", "task", "model" and so on.')),
                ("description", models.TextField(db_default="")),
                ("owners", models.JSONField(db_default=[], default=list)),
                ("tags", models.JSONField(db_default=[], default=list)),
                ("schedule", models.JSONField(help_text='{"crons": […], "zone": …} or {"seconds": …}.', null=True)),
                ("last_state", models.TextField(db_default="")),
                ("last_run_at", models.DateTimeField(null=True)),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="lineage.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("last_seen", models.DateTimeField()),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="dependencies",
                        to="lineage.job",
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="dependents",
                        to="lineage.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Name",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("namespace_id", models.BigIntegerField(db_index=True)),
                ("spelled", models.BigIntegerField(help_text="Orders spellings: the lowest is shown.")),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="names",
                        to="lineage.dataset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="`lineage.ids.run_key` of the id that was sent.", primary_key=True, serialize=False
                    ),
                ),
                ("sent_id", models.TextField()),
                (
                    "step",
                    models.TextField(
                        help_text="Set on one query of a task, whose job and parent are the task's. Else empty."
                    ),
                ),
                (
                    "root_id",
                    models.BigIntegerField(
                        help_text="The pipeline run that it belongs to; its own id if it has no parent."
                    ),
                ),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("aborted", "Aborted"),
                        ]
                    ),
                ),
                ("started_at", models.DateTimeField(help_text="Its START, or else its first event.")),
                ("ended_at", models.DateTimeField(null=True)),
                ("at", models.DateTimeField(help_text="Its end, or its latest event while it runs.")),
                ("nominal_start", models.DateTimeField(null=True)),
                ("nominal_end", models.DateTimeField(null=True)),
                ("try_number", models.IntegerField(null=True)),
                ("map_index", models.IntegerField(null=True)),
                ("will_retry", models.BooleanField(help_text="It failed, and the scheduler has tries left.")),
                ("has_results", models.BooleanField(help_text="It reported verdicts of checks.")),
                ("explained", models.BooleanField(help_text="A check's result accounts for its failure.")),
                ("child_failed", models.BooleanField(help_text="A child run accounts for its failure.")),
                ("error", models.TextField()),
                ("log_url", models.TextField(help_text="http or https only.")),
                ("sql_id", models.BigIntegerField(help_text="The document that holds its SQL text.", null=True)),
                ("inputs", models.JSONField(help_text="Name ids.")),
                ("outputs", models.JSONField(help_text="Name ids.")),
                (
                    "task_states",
                    models.JSONField(help_text="The scheduler's last word on each child, by job name.", null=True),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="runs",
                        to="lineage.job",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="lineage.run",
                    ),
                ),
            ],
            options={
                "get_latest_by": ["at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Output",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name_id", models.BigIntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("aborted", "Aborted"),
                        ]
                    ),
                ),
                ("written", models.BooleanField()),
                ("streaming", models.BooleanField(help_text="Written all the time from `started_at` to `at`.")),
                ("started_at", models.DateTimeField()),
                ("at", models.DateTimeField()),
                ("nominal_start", models.DateTimeField(null=True)),
                ("nominal_end", models.DateTimeField(null=True)),
                ("row_count", models.BigIntegerField(null=True)),
                ("schema_id", models.BigIntegerField(null=True)),
                ("recipe_id", models.BigIntegerField()),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="outputs",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="lineage.run",
                    ),
                ),
            ],
            options={
                "get_latest_by": ["at", "run_id", "name_id"],
            },
        ),
        migrations.AddField(
            model_name="job",
            name="last_run",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="lineage.run",
            ),
        ),
        migrations.CreateModel(
            name="Edge",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name_id", models.BigIntegerField()),
                ("writes", models.BooleanField()),
                (
                    "sources",
                    models.JSONField(
                        help_text="Name ids, where explicit lineage says which inputs feed it.", null=True
                    ),
                ),
                ("recipe_id", models.BigIntegerField(help_text="The latest `Recipe` document of a write.", null=True)),
                ("stamp", models.BigIntegerField(help_text="Orders recipes: the highest stands.")),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="edges",
                        to="lineage.dataset",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="edges",
                        to="lineage.job",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["dataset", "writes"], name="edge_dataset")],
            },
        ),
        migrations.CreateModel(
            name="Observation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name_id", models.BigIntegerField()),
                ("subject", models.BigIntegerField(db_index=True, help_text="As on the events that it came from.")),
                ("at", models.DateTimeField()),
                ("schema_id", models.BigIntegerField(null=True)),
                ("row_count", models.BigIntegerField(null=True)),
                ("null_counts", models.JSONField(help_text="By column name in lower case.", null=True)),
                ("measured", models.BooleanField(help_text="It has a count.")),
                (
                    "dataset",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="observations",
                        to="lineage.dataset",
                    ),
                ),
            ],
            options={
                "get_latest_by": ["at", "subject", "name_id"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("schema_id__isnull", False)),
                        fields=["dataset", "at", "subject", "name_id"],
                        name="observation_schema",
                    ),
                    models.Index(
                        condition=models.Q(("measured", True)),
                        fields=["dataset", "at", "subject", "name_id"],
                        name="observation_measured",
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("step", "")), fields=["job", "at", "id"], name="run_job"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("parent__isnull", False)), fields=["parent"], name="run_parent"),
        ),
        migrations.AddIndex(
            model_name="output",
            index=models.Index(fields=["dataset", "at", "run", "name_id"], name="output_dataset"),
        ),
    ]
