import gzip
import io
import json
import stat

import pytest

from observe.accounts.models import Token, User
from observe.operations import backup
from observe.operations.restore import restore
from tests.support.state import items, state

CONFIGURATION = """
environments:
  - {name: staging, datasets: [shop.staging.*]}
products:
  - {name: Sales, datasets: [{namespace: "postgres://warehouse:5432", name: shop.marts.orders}]}
slas:
  - {name: stock, dataset: {namespace: "postgres://warehouse:5432", name: shop.raw.stock}, freshness: 26h}
routes:
  - {name: logistics, owners: [logistics], emails: [logistics@example.com]}
aliases:
  - dataset: {namespace: "other://old", name: orders}
    same_as: {namespace: "postgres://warehouse:5432", name: shop.raw.orders}
"""
ENTRIES = """
from observe.accounts.models import User
from observe.incidents import actions
from observe.incidents.models import Incident
from observe.pipeline.changes import checks as overrides
from observe.quality.models import Check

user = User.objects.create_user("editor", password="a long phrase", role="editor", time_zone="Asia/Tokyo")
incident = Incident.objects.filter(state="open").first()
actions.assign(incident, user, "editor")
actions.comment(incident, "Fixé ✓\\nsecond line", "editor")
overrides.set_severity(Check.objects.first(), "fatal", "editor")
"""


def rows_of(path):
    tables = {}
    for part in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        if "model" in part:
            tables.setdefault(part["model"], []).extend(json.dumps(row, sort_keys=True) for row in part["rows"])
    return {model: sorted(rows) for model, rows in tables.items()}


def edited(old, new):
    return lambda packed: gzip.compress(gzip.decompress(packed).replace(old, new))


def test_an_installation_moves_from_sqlite_to_postgresql_and_back(install, postgres, shop_events, tmp_path):
    old, new, back = install(DATABASE_URL=""), install(DATABASE_URL=postgres.database()), install(DATABASE_URL="")
    old.serve()
    old.send(*shop_events[:-20])
    (tmp_path / "observe.yaml").write_text(CONFIGURATION)
    old.run("apply", tmp_path / "observe.yaml")
    old.run("shell", "-c", ENTRIES)
    old.settle()
    first, second = tmp_path / "first.gz", tmp_path / "second.gz"

    old.run("backup", first)
    new.run("restore", first)
    new.run("backup", second)

    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    entered = {
        "accounts.User",
        "incidents.TimelineEntry",
        "quality.Override",
        "slas.Sla",
        "alerts.Route",
        "lineage.Alias",
    }
    assert entered <= rows_of(first).keys()
    assert rows_of(second) == rows_of(first)
    assert "Restored" in back.run("restore", second).stdout
    assert "is in use" in new.run("restore", first, check=False).stderr
    assert new.run("backup", first, check=False).stderr == f"observe: {first} exists. Give a new name.\n"

    for app in (new, back):
        app.token = old.token
        app.serve()
    for app in (old, new, back):
        app.send(*shop_events[-20:])
    assert state(new) == state(back) == state(old)
    assert len(items(new, "incidents", state="open")) >= 3


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda packed: packed[:-12], "damaged"),
        (lambda packed: b"", "not a backup"),
        (lambda packed: b'{"eventTime": 1}\n', "not a backup"),
        (lambda packed: gzip.compress(gzip.decompress(packed).rpartition(b'{"type":"end"')[0]), "incomplete"),
        (edited(b'"model":"accounts.Token"', b'"model":"accounts.Coin"'), "damaged"),
        (edited(b"lineage.0001", b"lineage.9999"), r"newer release \(version"),
        (edited(b'"derivation_version":', b'"derivation_version":99'), "newer release"),
    ],
)
def test_a_bad_backup_restores_nothing(make_user, api, damage, reason):
    make_user()
    api()
    file = io.BytesIO()
    backup.write(file)
    User.objects.all().delete()
    Token.objects.all().delete()

    with pytest.raises(backup.BackupError, match=reason):
        restore(io.BytesIO(damage(file.getvalue())))

    assert not User.objects.exists()
