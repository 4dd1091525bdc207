"""Gives models plain names, follows products to their own app, and hands notices to the outbox app."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("alerts", "0001_initial"), ("products", "0001_initial")]

    operations = [
        migrations.RenameModel("Told", "RecipientState"),
        migrations.AlterModelTable("Notice", "outbox_notice"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel("Notice"),
                migrations.AlterField(
                    "route", "products", models.ManyToManyField(related_name="routes", to="products.product")
                ),
                migrations.AlterField(
                    "watch",
                    "product",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="watches",
                        to="products.product",
                    ),
                ),
            ]
        ),
    ]
