"""Lets go of the models that now belong to the products app."""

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
    ]
