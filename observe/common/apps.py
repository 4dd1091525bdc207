import atexit
import gc

from django.apps import AppConfig


class CommonConfig(AppConfig):
    name = "observe.common"

    def ready(self) -> None:
        # A batch of events holds many objects and no cycles. By default the collector would scan them over and over.
        gc.set_threshold(50_000, 20, 20)
        atexit.register(gc.freeze)  # Otherwise every command spends its last 0.2 s collecting its own modules.
