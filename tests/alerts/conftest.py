import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.world import world  # noqa: F401


@pytest.fixture
def receiver(monkeypatch):
    """A local stand-in for Slack or a webhook's receiver."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
            server.before_reply()
            self.send_response(server.status)
            self.send_header("Location", f"{server.url}/elsewhere")
            for name, value in server.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_POST

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.posts, server.status = f"http://127.0.0.1:{server.server_port}", [], 200
        server.before_reply, server.reply_headers = lambda: None, {}
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()
