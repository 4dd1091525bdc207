"""Fills a running demo server by posting events to it."""

import time
from datetime import UTC, datetime

from openlineage.client.transport.http import ApiKeyTokenProvider, HttpConfig, HttpTransport
from rich.console import Console
from rich.progress import track

from observe.accounts import links, tokens
from observe.accounts.models import FirstStepsHidden, Role, SignInLink, User
from observe.checks.prevention.trials import trial_lanes
from observe.demo import connections, sandbox, slas, team
from observe.demo.calendar import last_start
from observe.demo.events import events_of
from observe.demo.scheduler import history
from observe.demo.shop.names import name_of
from observe.demo.warehouse import Warehouse
from observe.incidents import actions
from observe.incidents.backlog import measure_backlog
from observe.incidents.models import Incident, Verification
from observe.operations import server
from observe.warehouses.models import Connection
from observe.warehouses.schedule import measure_now


def fill(address: str, port: int) -> str:
    """Sends the shop's history to the server on this address, and returns a link that signs the visitor in."""
    local = server.local_address(address)
    url = f"http://[{local}]:{port}" if ":" in local else f"http://{local}:{port}"
    warehouse = Warehouse()
    runs, now = list(history(last_start(), warehouse)), datetime.now(UTC)
    auth = ApiKeyTokenProvider({"apiKey": tokens.create("shop-airflow", "ingest")})
    transport = HttpTransport(HttpConfig(url=url, auth=auth, timeout=60))
    transport.session.trust_env = False  # A proxy from the environment would not find this machine.
    server.wait_until_serving(address, port)
    for run in track(runs, "Running 30 days of the shop's pipeline", console=Console(stderr=True), transient=True):
        for event in events_of(run, until=now):
            transport.emit(event)
    sandbox.create_environment()
    for event in sandbox.trial_events():
        transport.emit(event)
    transport.close()
    _wait_for_worker()
    connections.connect(warehouse)
    for connection in Connection.objects.order_by("name"):
        measure_now(connection, lambda done, total: None)
    connections.add_checks()
    _wait_for_worker()
    slas.create()
    team.create()
    _assign_an_incident()
    FirstStepsHidden.objects.create(id=FirstStepsHidden.ONLY_ID)  # The shop has been set up for a month.
    visitor = User.objects.create_user("demo", role=Role.ADMIN)
    return links.issue(SignInLink.Kind.DEMO, user=visitor)


def _assign_an_incident() -> None:
    """Acknowledges and assigns one incident, so that the pages show how that looks."""
    user = User.objects.create_user("logistics-on-call", role=Role.EDITOR)
    for incident in Incident.objects.filter(state=Incident.State.OPEN, dataset=name_of("staging.shipments").id):
        actions.acknowledge(incident, user.username)
        actions.assign(incident, user, user.username)
        actions.comment(incident, "The refactoring dropped the division by 24. A fix is in review.", user.username)


def _wait_for_worker() -> None:
    while Verification.objects.exclude(due_at=None).exists() or measure_backlog().pending or trial_lanes():
        time.sleep(0.1)
