"""Gives models plain names, and renames the tables that the products app takes over."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("slas", "0001_initial"), ("alerts", "0001_initial")]

    operations = [
        migrations.RenameModel("Interest", "SlaDependency"),
        migrations.RenameModel("Touch", "PendingChange"),
        migrations.AlterModelTable("Product", "products_product"),
        migrations.AlterModelTable("Member", "products_member"),
    ]
