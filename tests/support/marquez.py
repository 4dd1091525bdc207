"""A stand-in for Marquez, which pages as its `OpenLineageResource` and `OpenLineageDao` do."""

import json
import random
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def running_marquez():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            query, status = dict(parse_qsl(address.query)), server.status(self)
            after, before = (datetime.fromisoformat(query[key]) for key in ("after", "before"))
            found = [one for one in server.events if after <= datetime.fromisoformat(one["eventTime"]) < before]
            server.pick.shuffle(found)  # Events of one instant come in no fixed order.
            newest_first = query.get("sortDirection") != "asc" or not server.sorts
            found.sort(key=lambda one: datetime.fromisoformat(one["eventTime"]), reverse=newest_first)
            body = json.dumps({"events": found[: int(query["limit"])], "totalCount": len(found) + 3}).encode()
            self.send_response(status if address.path == "/api/v1/events/lineage" else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.pick = f"http://127.0.0.1:{server.server_port}", random.Random(1)
        server.events, server.sorts, server.status = [], True, lambda request: 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
