"""The endpoints for health probes and Prometheus."""

import logging
from collections.abc import Mapping

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse

from observe.accounts import tokens
from observe.operations import health
from observe.operations.consumer.models import PartitionLag

logger = logging.getLogger(__name__)

GAUGES = {
    "worker_running": "1 if a worker ran a task from beat in the last minute.",
    "worker_stuck": "1 if a worker runs, but the events that wait have not moved on for two minutes.",
    "last_beat_timestamp_seconds": "When a worker last ran a task from beat, or 0.",
    "events": "Distinct events that are stored.",
    "backlog": "Events that are not yet reflected in the graph, checks and incidents.",
    "backlog_age_seconds": "How long the oldest of them has waited.",
    "rejected_events": "Posts that were refused as not being events.",
    "set_aside_events": "Stored events that could not be processed.",
    "set_aside_work": "Tables, incidents, alerts and the like whose work failed, and will be tried again.",
    "unsent_alerts": "Alerts that wait to be sent or tried again.",
    "unsent_alerts_age_seconds": "How long the oldest of them has waited.",
    "failed_alerts": "Alerts that were given up on.",
}


def healthz(request: HttpRequest) -> JsonResponse:
    """Says that the process is alive. It ignores the database, because a restart would not mend the database."""
    return JsonResponse({"status": "ok"})


def readyz(request: HttpRequest) -> JsonResponse:
    """Answers 200 whenever the database answers, because a degraded server must still take events."""
    try:
        now = health.measure()
    except DatabaseError as error:
        return _unavailable(error)
    is_well = now["worker_running"] and not (now["worker_stuck"] or now["set_aside_work"])
    return JsonResponse({"status": "ok" if is_well else "degraded", **now})


def metrics(request: HttpRequest) -> HttpResponse:
    try:
        token = tokens.authenticate(request)
        if token is None or not token.allows("read"):
            refusal = {"detail": tokens.expiry_notice(request) or "This needs a token with the read scope."}
            return JsonResponse(refusal, status=403 if token else 401, headers={"WWW-Authenticate": "Bearer"})
        now, lags = health.measure(), list(PartitionLag.objects.order_by("topic", "partition"))
    except DatabaseError as error:
        return _unavailable(error)
    values = now | {"last_beat_timestamp_seconds": now["last_beat"].timestamp() if now["last_beat"] else 0}
    text = "".join(_gauge(name, meaning, {"": values[name]}) for name, meaning in GAUGES.items())
    # Kafka allows no character in a topic's name that a label would have to escape.
    labelled = {f'{{topic="{lag.topic}",partition="{lag.partition}"}}': lag for lag in lags}.items()
    text += _gauge("kafka_lag", "Messages that are not yet stored.", {key: lag.messages for key, lag in labelled})
    meaning = "When a consumer last heard from the partition's broker."
    text += _gauge("kafka_seen_timestamp_seconds", meaning, {key: lag.at.timestamp() for key, lag in labelled})
    return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")


def _gauge(name: str, meaning: str, by_labels: Mapping[str, float]) -> str:
    lines = "".join(f"observe_{name}{labels} {float(value)}\n" for labels, value in by_labels.items())
    return f"# HELP observe_{name} {meaning}\n# TYPE observe_{name} gauge\n{lines}" if lines else ""


def _unavailable(error: DatabaseError) -> JsonResponse:
    logger.warning("The database does not answer: %s", error)
    return JsonResponse({"status": "unavailable", "detail": "The database does not answer."}, status=503)
