"""The WSGI application."""

import os
from typing import Any

import django
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest


class Request(WSGIRequest):
    """Django reads only Content-Length bytes, so it would see a chunked body as empty."""

    def __init__(self, environ: dict[str, Any]) -> None:
        super().__init__(environ)
        chunked = not environ.get("CONTENT_LENGTH") and environ.get("wsgi.input_terminated")
        # Only the API, which checks the token before it reads, takes such a body. Browsers always send a length.
        if chunked and self.path_info.startswith("/api/"):
            self._stream = environ["wsgi.input"]


class Application(WSGIHandler):
    request_class = Request


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "observe.settings")
django.setup(set_prefix=False)
application = Application()
