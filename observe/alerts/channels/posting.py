"""Posts JSON over HTTP, for the Slack and webhook channels."""

import http.client
import urllib.error
import urllib.request
from typing import Any

from observe.alerts.channels.errors import DeliveryError

TIMEOUT_SECONDS = 10
RETRYABLE_STATUSES = {408, 425, 429}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post_json(url: str, body: str, headers: dict[str, str]) -> None:
    if not url:
        raise DeliveryError("Its route no longer has this address.", final=True)
    headers = {"Content-Type": "application/json", "User-Agent": "lineage-observe"} | headers
    request = urllib.request.Request(url, body.encode(), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as reply:
        reply.close()
        hint = " Redirects are not followed." if 300 <= reply.code < 400 else ""
        final = reply.code < 500 and reply.code not in RETRYABLE_STATUSES
        raise DeliveryError(f"The receiver answered HTTP {reply.code}.{hint}", final=final) from None
    except OSError as error:
        raise DeliveryError(f"Cannot reach the receiver: {getattr(error, 'reason', error)}") from None
    except http.client.HTTPException:
        raise DeliveryError("The receiver did not answer in HTTP.") from None
