"""Names the person behind an override that holds one decision. Of one with two, only the last author is known."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F


def name_deciders(apps: Apps, schema_editor: object) -> None:
    overrides = apps.get_model("quality", "Override").objects
    overrides.filter(retired=True).update(retired_at=F("changed_at"))
    overrides.filter(retired=True, severity="").update(retired_by=F("changed_by"))
    overrides.filter(retired=False).exclude(severity="").update(severity_by=F("changed_by"))


class Migration(migrations.Migration):
    dependencies = [("quality", "0007_endings")]

    operations = [migrations.RunPython(name_deciders, migrations.RunPython.noop)]
