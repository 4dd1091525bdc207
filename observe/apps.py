from importlib import import_module

from django.apps import AppConfig


class ObserveConfig(AppConfig):
    name = "observe"

    def ready(self) -> None:
        import_module("observe.celery")
