import signal
import sys
from typing import Any

from django.core.management.base import BaseCommand

from lineage.ingest.log import stored_texts


class Command(BaseCommand):
    help = "Write every stored event to standard output, as JSON Lines"
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # This lets `observe export | head` end quietly.
        sys.stdout.buffer.writelines(text + b"\n" for text in stored_texts())
