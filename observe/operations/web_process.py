"""Starts one web process. Some systems spawn it instead of forking it, so this module must load before Django does."""

import multiprocessing
import os
import threading
from typing import Any

import django
from django.conf import settings
from django.utils.module_loading import import_string

from observe.operations.embedded import EmbeddedWorker


def load_application() -> Any:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    django.setup()
    if not settings.REDIS_URL:
        from observe.pipeline.tasks import wake_through

        wake_through(EmbeddedWorker().wake)
    return import_string("observe.rsgi.application")


def _exit_with_parent() -> None:
    """Ends this process when the server is killed. Otherwise it would live on and keep the port."""
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
