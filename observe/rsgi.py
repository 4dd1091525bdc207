"""The application that the web server runs.

Nearly every request is one small, valid event. Such an event is accepted on the event loop, and shares a commit with
other waiting events. Every other request goes to Django, where pages and ingest have their own threads.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from typing import IO

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.db import DatabaseError, InterfaceError, close_old_connections
from granian.rsgi import HTTPProtocol, Scope

from lineage.dbt.files import MAX_ARTIFACT_BYTES
from lineage.events.event import NotAnEventError
from lineage.ingest import http
from lineage.ingest.acceptance import MAX_BYTES, Accepted, accept, decode
from lineage.ingest.group_commit import GroupCommit
from observe.accounts import tokens
from observe.accounts.models import Token
from observe.operations.bridge import Bridge, IncompleteBodyError, read_body
from observe.pipeline.tasks import wake
from observe.web.connect.upload import body_limit

THREADS = 8
SMALL = 64 * 1024
SINGLE = ("/api/v1/lineage", "/api/v1/lineage/")
ARTIFACTS = ("/api/v1/dbt/artifacts", "/api/v1/dbt/artifacts/")
UPLOAD = "/connect/dbt/"
INGEST = (*SINGLE, *ARTIFACTS, "/api/v1/lineage/batch", "/api/v1/lineage/batch/")

_handler, _commits = WSGIHandler(), GroupCommit()
_pages = Bridge(_handler, ThreadPoolExecutor(THREADS, "pages"))
_ingest = Bridge(_handler, ThreadPoolExecutor(THREADS // 2, "ingest"))
_token_reader = ThreadPoolExecutor(1, "tokens")


async def application(scope: Scope, protocol: HTTPProtocol) -> None:
    try:
        if scope.method == "POST" and scope.path in INGEST:
            await _post_events(scope, protocol)
        else:
            limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
            if scope.method == "POST" and scope.path == UPLOAD:
                cookies = "; ".join(value for name, value in scope.headers.items() if name == "cookie")
                limit = await asyncio.wrap_future(_token_reader.submit(body_limit, cookies))
            await _pages.respond(scope, protocol, await read_body(scope, protocol, limit))
    except IncompleteBodyError:
        protocol.response_empty(408, [("connection", "close")])


async def _post_events(scope: Scope, protocol: HTTPProtocol) -> None:
    header = scope.headers.get("authorization", "")
    try:
        token = tokens.cached(header) or await asyncio.wrap_future(_token_reader.submit(_find_token, header))
        if not (token and token.allows("ingest")):
            # Django's view explains the refusal. The body of an unknown sender is never read.
            return await _pages.respond(scope, protocol, BytesIO())
        body = await read_body(scope, protocol, MAX_ARTIFACT_BYTES if scope.path in ARTIFACTS else MAX_BYTES)
        if scope.path not in SINGLE or not (event := _small_event(body, scope.headers.get("content-encoding", ""))):
            return await _ingest.respond(scope, protocol, body)
        is_new = await _commits.append(event)
    except (DatabaseError, InterfaceError) as error:
        reply = http.not_stored(error)
        return protocol.response_bytes(reply.status_code, list(reply.items()), reply.content)
    wake()
    return protocol.response_empty(201 if is_new else 200, [])


def _find_token(header: str) -> Token | None:
    close_old_connections()
    return tokens.find(header)


def _small_event(body: IO[bytes], encoding: str) -> Accepted | None:
    """Returns None for an event that is invalid or too large for the event loop. Django's view handles those."""
    body.seek(0)
    with suppress(NotAnEventError):
        return accept(decode(http.read(body, encoding, SMALL)))
    return None
