from importlib import import_module

from django.apps import AppConfig


class SlasConfig(AppConfig):
    name = "observe.slas"

    def ready(self) -> None:
        import_module("observe.slas.changes")  # It listens for changes to the members of data products.
