"""librdkafka's mock cluster, and a front for it that adds TLS and SASL, which the mock lacks."""

import socket
import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

from confluent_kafka import Consumer, Producer, TopicPartition

TOPIC = "openlineage"
OFFSET_COMMIT, API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 8, 18, 17, 36
SASL_FAILED = 58


class Cluster:
    """The cluster lives as long as the producer that made it. It keeps about 5 MB of each partition."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 2, "compression.type": "lz4"})
        (broker,) = self.producer.list_topics(TOPIC, timeout=10).brokers.values()
        self.port, self.address = broker.port, f"{broker.host}:{broker.port}"

    def send(self, *bodies, **options):
        for body in bodies:
            self.producer.produce(TOPIC, body, **options)
        assert self.producer.flush(30) == 0

    def committed(self):
        reader = Consumer({"bootstrap.servers": self.address, "group.id": "lineage-observe", "log_level": 2})
        found = reader.committed([TopicPartition(TOPIC, number) for number in range(4)], timeout=10)
        reader.close()
        return sum(max(each.offset, 0) for each in found)


def _frame(stream):
    if len(size := stream.read(4)) < 4:
        raise EOFError
    return stream.read(int.from_bytes(size))


def _send(connection, frame):
    connection.sendall(len(frame).to_bytes(4) + frame)


class _Front(socketserver.BaseRequestHandler):
    def handle(self):
        front = self.server
        with (
            suppress(OSError, EOFError),
            front.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", front.cluster.port)) as broker,
        ):
            requests, replies, is_known = client.makefile("rb"), broker.makefile("rb"), False
            while (request := _frame(requests)) and front.is_up:
                kind, version = struct.unpack(">hh", request[:4])
                if kind == front.leaves_at:
                    front.is_up, front.leaves_at = False, None
                    break
                if kind == SASL_HANDSHAKE:
                    _send(client, request[4:8] + struct.pack(">hih5s", 0, 1, 5, b"PLAIN"))
                elif kind == SASL_AUTHENTICATE:
                    is_known = request.endswith(front.credentials)
                    outcome = struct.pack(">hh14si", 0 if is_known else SASL_FAILED, 14, b"wrong password", 0)
                    _send(client, request[4:8] + outcome)
                elif is_known or kind == API_VERSIONS:
                    _send(broker, request)
                    _send(client, self.adjusted(_frame(replies), kind, version))

    def adjusted(self, reply, kind, version):
        """Offers SASL, and gives the front's port wherever the broker gives its own."""
        if kind == API_VERSIONS and version < 3 and reply[4:6] == b"\0\0":
            more = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
            return reply[:6] + (int.from_bytes(reply[6:10]) + 2).to_bytes(4) + more + reply[10:]
        own, ours = (b"127.0.0.1" + port.to_bytes(4) for port in (self.server.cluster.port, self.server.port))
        return reply.replace(own, ours)


@contextmanager
def secured(cluster, authority, user, password):
    """Yields the front. The broker is away while `is_up` is False, and goes at a request of the kind `leaves_at`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Front) as front:
        front.daemon_threads, front.cluster, front.is_up, front.leaves_at = True, cluster, True, None
        front.port, front.credentials = front.server_address[1], f"\0{user}\0{password}".encode()
        front.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(front.tls)
        threading.Thread(target=front.serve_forever, args=[0.05]).start()
        try:
            yield front
        finally:
            front.is_up = False
            front.shutdown()
