"""Django settings, all from the environment."""

from pathlib import Path

import environ
from platformdirs import user_data_dir

env = environ.Env()

DATA_DIR = Path(env.str("OBSERVE_DATA_DIR", user_data_dir("lineage-observe")))
BASE_URL = env.str("OBSERVE_BASE_URL", "http://127.0.0.1:8000").rstrip("/")
SECRET_KEY = "replaced by a generated key"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "lineage",
    "observe",
    "observe.quality",
    "observe.incidents",
]

DATABASES = {"default": env.db_url("DATABASE_URL", f"sqlite:///{DATA_DIR / 'observe.sqlite3'}")}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
TIME_ZONE = "UTC"
