"""Lets go of the models that now belong to the products app, and rewords some fields."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("slas", "0002_plain_names"), ("alerts", "0002_plain_names")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "sla",
                    "product",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="slas",
                        to="products.product",
                    ),
                ),
                migrations.DeleteModel("Member"),
                migrations.DeleteModel("Product"),
            ]
        ),
        migrations.AlterField(
            "sladependency",
            "sla",
            models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="dependencies", to="slas.sla"),
        ),
        migrations.AlterField(
            "miss",
            "filed_at",
            models.DateTimeField(help_text="The start time of its `Failure`, if it has one.", null=True),
        ),
        migrations.AlterField(
            "pendingchange",
            "since",
            models.DateTimeField(help_text="The earliest event time that changed; null if only upstream.", null=True),
        ),
    ]
