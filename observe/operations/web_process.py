"""Starts one web process. Some systems spawn it instead of forking it, so this module must load before Django does."""

import gc
import multiprocessing
import os
import threading
from contextlib import suppress
from typing import Any

import django
from django.conf import settings
from django.db import Error, connection
from django.urls import get_resolver
from django.utils.module_loading import import_string

from observe.operations.embedded import EmbeddedWorker


def load_application() -> Any:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    django.setup()
    from observe.operations.health import note_absence, note_start

    note_start()
    # This comes before any event is accepted or judged. If the database is away, the first heartbeat does it.
    with suppress(Error):
        note_absence()
    connection.close()
    if not settings.REDIS_URL:
        from observe.pipeline.tasks import wake_through

        wake_through(EmbeddedWorker().wake)
    application = import_string("observe.rsgi.application")
    get_resolver().reverse_dict  # noqa: B018 (This loads every view, which the first request would wait for.)
    gc.freeze()  # A search for cycles among the modules would hold a request up for a tenth of a second.
    return application


def _exit_with_parent() -> None:
    """Ends this process when the server is killed. Otherwise it would live on and keep the port."""
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
