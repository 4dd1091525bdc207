"""Keeps the demo away from a real installation. It runs before the settings are read."""

import atexit
import os
import shutil
import tempfile

KEPT = ("OBSERVE_BASE_URL", "OBSERVE_ALLOWED_HOSTS")
WAREHOUSE_VARIABLE = "OBSERVE_DEMO_WAREHOUSE"


def isolate() -> None:
    for name in list(os.environ):
        if name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL") or (name.startswith("OBSERVE_") and name not in KEPT):
            del os.environ[name]
    folder = tempfile.mkdtemp(prefix="observe-demo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ.update(OBSERVE_DATA_DIR=folder, OBSERVE_ALERT_EMAILS="data-on-call@example.com", OBSERVE_ALERT_DELAY="2")
    os.environ[WAREHOUSE_VARIABLE] = f"sqlite:///{folder}/shop.sqlite3"
