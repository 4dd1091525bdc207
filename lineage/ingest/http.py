"""The endpoints that take events, and the reply to a post to a wrong address. The caller authenticates the sender."""

import gzip
import logging
import threading
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from io import BytesIO
from typing import IO, cast

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.db import DatabaseError, InterfaceError, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError

from lineage.dbt.files import MAX_ARTIFACT_BYTES, read_body, read_files
from lineage.events.event import NotAnEventError
from lineage.ingest import log
from lineage.ingest.acceptance import (
    MAX_BYTES,
    Accepted,
    TooLargeError,
    accept,
    decode,
    decode_batch,
    read_form,
    stored_form,
)
from lineage.ingest.dbt import Options, receive_artifacts
from lineage.ingest.warnings import refusals

LARGE = 4 * 1024 * 1024
# Decoded JSON takes several times the memory of its text, so a process handles one large body at a time.
one_large_body = threading.Lock()

logger = logging.getLogger(__name__)


def post_event(request: HttpRequest, sender: str) -> HttpResponse:
    def store(body: bytes) -> HttpResponse:
        return HttpResponse(status=201 if log.receive([accept(decode(body)).slim()]) else 200)

    return _receive(request, sender, store)


def post_batch(request: HttpRequest, sender: str) -> HttpResponse:
    def store(body: bytes) -> HttpResponse:
        events, reasons, excerpts = list[Accepted](), dict[int, str](), deque[str](maxlen=log.KEPT_REJECTIONS)
        for member in decode_batch(body):
            text = b""
            try:
                text = stored_form(member)
                del member  # A large event must be freed before its stored form is read.
                events.append(read_form(text).slim())
            except NotAnEventError as error:
                reasons[len(events) + len(reasons)] = str(error)
                excerpts.append(text[:20_000].decode(errors="replace"))
        with transaction.atomic():
            log.receive(events)
            if reasons:
                shown = [""] * (len(reasons) - len(excerpts)) + list(excerpts)
                log.reject(sender, list(zip(reasons.values(), shown, strict=True)))
        return _batch_reply(len(events) + len(reasons), reasons)

    return _receive(request, sender, store)


def post_artifacts(request: HttpRequest, sender: str) -> HttpResponse:
    """Takes dbt's files, either in one JSON object or as the parts of a form, which `curl -F` sends."""
    query, is_form = request.GET, request.content_type == "multipart/form-data"

    def store(body: bytes) -> HttpResponse:
        options = Options(
            **{name: query.get(name, "") for name in ("namespace", "job_namespace", "parent", "only", "job")}
        )
        artifacts = read_files(_form_files(request, body)) if is_form else read_body(body)
        received = receive_artifacts(artifacts, options._replace(sources=query.getlist("source")))
        return JsonResponse(received._asdict(), status=201 if received.new_events else 200)

    return _receive(request, sender, store, MAX_ARTIFACT_BYTES)


def _form_files(request: HttpRequest, body: bytes) -> dict[str, bytes]:
    try:
        fields, files = request.parse_file_upload(request.META | {"CONTENT_LENGTH": len(body)}, BytesIO(body))
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise NotAnEventError(f"the form could not be read: {error}") from None
    for name in fields:
        raise NotAnEventError(f"{name[:60]} is text and not a file. Put an @ before its path, as in -F manifest=@FILE")
    return {name: files.getlist(name)[-1].read() for name in files}


def misdirected(request: HttpRequest, status: int) -> HttpResponse:
    """Answers a post to an address that takes no events. A producer would take a redirect to a page for success."""
    if "json" in (request.content_type or "") or "Authorization" in request.headers:
        refusals.add("went to a wrong address")
    reason = f"this address takes no such request; send OpenLineage events with POST to {address()}"
    return JsonResponse({"error": reason}, status=status, headers={"Allow": "GET"} if status == 405 else {})


def address() -> str:
    return f"{settings.BASE_URL}/api/v1/lineage"


def not_stored(error: Exception) -> HttpResponse:
    logger.error("An event could not be stored: %s", error)
    return JsonResponse({"error": "the event could not be stored; send it again"}, status=503)


def read(stream: IO[bytes], encoding: str, limit: int, on_large: Callable[[], object] = bool) -> bytes:
    """Decompresses a body. `on_large` is called once, when it proves to be larger than `LARGE`."""
    encoding = encoding.strip().lower()
    if encoding not in ("gzip", "x-gzip", "identity", ""):
        raise NotAnEventError(f"Content-Encoding must be gzip or absent, not {encoding[:40]!r}")
    source, body = gzip.GzipFile(fileobj=stream, mode="rb") if "gzip" in encoding else stream, BytesIO()
    try:
        while piece := source.read(256 * 1024):
            if body.tell() <= LARGE < body.tell() + len(piece):
                on_large()
            body.write(piece)
            if body.tell() > limit:
                raise TooLargeError(f"the body is larger than {limit // 2**20} MB, after decompression")
    except (OSError, EOFError, zlib.error) as error:
        raise NotAnEventError(f"the body could not be read as {encoding or 'identity'}: {error}") from None
    return body.getvalue()


def _receive(
    request: HttpRequest, sender: str, store: Callable[[bytes], HttpResponse], limit: int = MAX_BYTES
) -> HttpResponse:
    body, encoding = b"", request.META.get("HTTP_CONTENT_ENCODING", "")
    try:
        with ExitStack() as turn:
            try:
                body = read(cast(IO[bytes], request), encoding, limit, lambda: turn.enter_context(one_large_body))
                return store(body)
            except NotAnEventError as error:
                log.reject(sender, [(str(error), body[:20_000].decode(errors="replace"))])
                return JsonResponse({"error": str(error)}, status=413 if isinstance(error, TooLargeError) else 400)
    except (DatabaseError, InterfaceError) as error:
        return not_stored(error)


def _batch_reply(received: int, reasons: dict[int, str]) -> HttpResponse:
    if not reasons:
        return HttpResponse(status=204)
    failed = len(reasons)
    summary = {"received": received, "successful": received - failed, "failed": failed}
    return JsonResponse(
        {
            "status": "partial_success",
            "summary": summary | {"retriable": 0, "non_retriable": failed},
            "failed_events": [
                {"index": index, "reason": reason, "retriable": False} for index, reason in reasons.items()
            ],
        }
    )
