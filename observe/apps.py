import gc
from importlib import import_module

from django.apps import AppConfig


class ObserveConfig(AppConfig):
    name = "observe"

    def ready(self) -> None:
        import_module("observe.celery")
        # A batch holds many objects and no cycles, and by default the collector would go over them again and again.
        gc.set_threshold(50_000, 20, 20)
