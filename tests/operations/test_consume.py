"""`observe consume` as a real process, between a Kafka cluster and a real server."""

import json
import re
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest
import trustme
from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.transport.kafka import KafkaConfig, KafkaTransport

from observe.operations.consumer import config
from tests.support.events import event
from tests.support.kafka import OFFSET_COMMIT, TOPIC, Cluster, secured
from tests.support.services import wait_for
from tests.support.world import check


@pytest.fixture
def cluster():
    return Cluster()


@pytest.fixture
def app(install, cluster):
    quick = {"SESSION_TIMEOUT_MS": "3000", "HEARTBEAT_INTERVAL_MS": "500", "STATISTICS_INTERVAL_MS": "200"}
    values = quick | {"BOOTSTRAP_SERVERS": cluster.address, "TOPIC": TOPIC}
    made = install(OBSERVE_ALERT_DELAY="0", **{f"OBSERVE_KAFKA_{name}": value for name, value in values.items()})
    made.serve()
    return made


def bodies(count, when=0):
    return [json.dumps(event(f"job {n}", when, outputs=[f"table {n % 7}"])).encode() for n in range(count)]


def stored(app, count):
    wait_for(lambda: app.get("status")["events"] == count, f"{count} events", seconds=60)


def metric(app, name):
    return [
        float(value) for value in re.findall(rf"^observe_{name}\S* (\S+)$", app.request("/metrics").body.decode(), re.M)
    ]


def test_openlineages_transport_feeds_it_and_a_bad_message_blocks_nothing(app, cluster):
    consumer = app.start("consume")
    cluster.send(
        b"not json", b"\xff\x00", None, b"[]", b'{"eventTime": "soon", "password": "hunter2"}', key="tests/load"
    )
    transport = KafkaTransport(
        KafkaConfig.from_dict({"config": {"bootstrap.servers": cluster.address}, "topic": TOPIC})
    )
    run, now = Run(str(uuid.uuid4())), datetime.now(UTC).isoformat()
    for state in (RunState.START, RunState.COMPLETE, RunState.COMPLETE):
        outputs = [OutputDataset("postgres://db:5432", "orders")]
        transport.emit(RunEvent(eventType=state, eventTime=now, run=run, job=Job("tests", "load"), outputs=outputs))
    wait_for(lambda: cluster.committed() == 8, "the commit")
    app.settle()
    assert (app.get(f"runs/{run.runId}")["state"], app.get("status")["events"], app.get("status")["rejected"]) == (
        "completed",
        2,
        5,
    )
    listed = app.run(
        "shell", "-v0", "-c", "print(list(Rejection.objects.values_list('sender', 'reason', 'excerpt')))"
    ).stdout
    assert ("Kafka topic openlineage" in listed, "offset 4" in listed, "hunter2" in listed) == (True, True, False)
    wait_for(lambda: metric(app, "kafka_lag") == [0] * 4, "the lag to clear")
    consumer.interrupt()
    assert consumer.popen.returncode == 0


def test_a_kill_loses_nothing(app, cluster):
    cluster.send(*bodies(6000))
    consumer = app.start("consume")
    wait_for(lambda: app.get("status")["events"], "the first batch")
    consumer.kill()
    assert cluster.committed() <= app.get("status")["events"] < 6000
    app.start("consume")
    stored(app, 6000)
    wait_for(lambda: cluster.committed() == 6000, "the commit")


@pytest.mark.one_database
def test_no_offset_is_committed_while_the_database_takes_nothing(app, cluster):
    consumer = app.start("consume")
    consumer.wait_for_output("Reading")
    with closing(sqlite3.connect(app.folder / "data/observe.sqlite3", timeout=30)) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON lineage_event BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        )
        cluster.send(*bodies(5))
        consumer.wait_for_output("wait in Kafka")
        assert cluster.committed() == 0
        database.execute("DROP TRIGGER full")
    stored(app, 5)


@pytest.mark.one_database
def test_what_the_topic_held_long_before_is_history_and_the_rest_alerts(app, cluster):
    now = datetime.now(UTC)
    cluster.send(json.dumps(check("old", now, False)).encode(), timestamp=int(time.time() - 86400) * 1000)
    app.start("consume")
    stored(app, 1)
    app.settle()
    cluster.send(json.dumps(check("new", now, False)).encode())
    query = "print(*Message.objects.values_list('subject', flat=True))"
    subjects = wait_for(lambda: app.run("shell", "-v0", "-c", query).stdout.strip(), "an alert")
    assert (len(app.get("incidents")["items"]), "new" in subjects, "old" in subjects) == (2, True, False)


@pytest.mark.one_database
def test_tls_and_sasl_are_checked_and_a_broker_that_is_away_is_waited_for(app, cluster):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(app.folder / "ca.pem")
    with secured(cluster, authority, "observe", "hunter2") as front:
        settings = {
            "BOOTSTRAP_SERVERS": f"127.0.0.1:{front.port}",
            "SASL_MECHANISM": "PLAIN",
            "SASL_USERNAME": "observe",
        }

        def consume(**more):
            app.env |= {f"OBSERVE_KAFKA_{name}": value for name, value in (settings | more).items()}
            return app.start("consume")

        for more, words in [
            ({}, "certificate verify failed"),
            ({"SSL_CA_LOCATION": str(app.folder / "ca.pem")}, "wrong password"),
        ]:
            refused = consume(SASL_PASSWORD="mistyped", **more)
            refused.wait_for_output(words)
            refused.kill()
            assert "mistyped" not in refused.output
        front.leaves_at = OFFSET_COMMIT
        consumer = consume(SASL_PASSWORD="hunter2")
        cluster.send(*bodies(3))
        consumer.wait_for_output("Kafka: .*(down|isconnected)")
        cluster.send(*bodies(4, when=1))
        front.is_up = True
        stored(app, 7)
        front.leaves_at = OFFSET_COMMIT
        cluster.send(*bodies(1, when=2))
        wait_for(lambda: not front.is_up, "the broker to go")
        assert consumer.interrupt() == 0


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"TOPIC": ""}, "OBSERVE_KAFKA_TOPIC"),
        ({"BOOTSTRAP_SERVERS": ""}, "BOOTSTRAP_SERVERS"),
        ({"SASL_USER": "x"}, "sasl.user"),
        ({"SASL_USERNAME": "x", "SASL_PASSWORD": "y"}, "username needs a mechanism. Set OBSERVE_KAFKA_SASL_MECHANISM"),
        ({"SASL_MECHANISM": "GSSAPI"}, "For Kerberos, build confluent-kafka from source"),
    ],
)
def test_wrong_settings_are_named(install, cluster, values, words):
    values = {"BOOTSTRAP_SERVERS": cluster.address, "TOPIC": TOPIC} | values
    done = install(**{f"OBSERVE_KAFKA_{name}": value for name, value in values.items()}).run("consume", check=False)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_the_variables_of_a_kubernetes_service_are_no_settings(monkeypatch):
    monkeypatch.setenv("OBSERVE_KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:9092")
    monkeypatch.setenv("OBSERVE_KAFKA_SASL_KERBEROS_SERVICE_NAME", "brokers")
    before = config.properties()
    for service in ("OBSERVE_KAFKA", "OBSERVE_KAFKA_BOOTSTRAP", "OBSERVE_KAFKA_SSL"):
        for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_TCP_CLIENTS", "PORT", "PORT_9092_TCP_ADDR"):
            monkeypatch.setenv(f"{service}_{name}", "1")
    assert (config.properties(), before["sasl.kerberos.service.name"]) == (before, "brokers")
