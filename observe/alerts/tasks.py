from observe.alerts.compose import compose
from observe.alerts.sender import send_waiting
from observe.celery import app
from observe.tasks import alone, stopping


@app.task
@alone
def write() -> None:
    compose()


@app.task
@alone
def send() -> None:
    send_waiting(stopping)
