"""Runs the web server and, where there is no Redis, the embedded worker."""

import os
import socket
import time
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandParser
from django.db import connection, connections
from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from observe.common import environment
from observe.operations.models import SharedKey
from observe.operations.web_process import load_application


def add_address_arguments(parser: CommandParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", default=8000, type=int, help="the port to listen on (default: %(default)s)")


def claim_address(host: str, port: int) -> str:
    """Refuses an address that is taken, and makes it the default base URL. Returns the IP address to listen on."""
    try:
        # Granian binds with SO_REUSEPORT, and would silently share the port with another server of ours.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            address: str = probe.getsockname()[0]
    except (OSError, OverflowError) as error:
        raise ImproperlyConfigured(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    if not environment.text("OBSERVE_BASE_URL"):
        name = "localhost" if address in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # The environment carries it on systems that spawn the web worker instead of forking it.
        settings.BASE_URL = os.environ["OBSERVE_BASE_URL"] = f"http://{name}:{port}"
        if name != host or name not in environment.LOOPBACK:
            # Clients may use any host name. Allowing that is safe, since no link is built from the Host header.
            os.environ["OBSERVE_ALLOWED_HOSTS"] = environment.text("OBSERVE_ALLOWED_HOSTS", "*")
            settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, name, *environment.words("OBSERVE_ALLOWED_HOSTS")]
    return address


def local_address(address: str) -> str:
    """Gives the address at which this machine reaches a server that listens on `address`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)


def wait_until_serving(address: str, port: int) -> None:
    """Waits for a reply. A connection proves nothing, since Granian opens the port for a moment to try it."""
    while True:
        with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.settimeout(5)
            probe.connect((local_address(address), port))
            probe.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            if probe.recv(4096):
                return
        time.sleep(0.05)


def serve(address: str, port: int, workers: int = 1) -> None:
    """Returns after Ctrl-C or SIGTERM."""
    _share_generated_key()
    connections.close_all()  # A connection must not cross the fork.
    server = Granian(
        "observe.rsgi:application",
        address=address,
        port=port,
        interface=Interfaces.RSGI,
        workers=workers,
        websockets=False,
        respawn_failed_workers=True,
        respawn_interval=0,
        workers_kill_timeout=3,
        log_level=LogLevels.error,
    )
    server.serve(target_loader=load_application, wrap_loader=False)


def _share_generated_key() -> None:
    """Makes all servers use the first generated secret key. With a key each, they would sign each other's users out."""
    if connection.vendor == "postgresql" and not environment.text("OBSERVE_SECRET_KEY"):
        shared, _ = SharedKey.objects.get_or_create(id=1, defaults={"value": settings.SECRET_KEY})
        settings.SECRET_KEY = os.environ["OBSERVE_SECRET_KEY"] = shared.value
