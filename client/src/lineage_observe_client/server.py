"""Asks a Lineage Observe server's API, and sends it dbt's artifacts."""

from __future__ import annotations

import gzip
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from openlineage.client import OpenLineageClient
from requests.adapters import HTTPAdapter
from urllib3 import Retry, encode_multipart_formdata

from lineage_observe_client.errors import InputError, describe

# The server gets this long to reply, on top of any time that it is asked to wait.
_REPLY_SECONDS = 10
_ARTIFACT_SECONDS = 300
# Sending the same artifacts twice changes nothing, so a post may be tried again.
_RETRY = Retry(4, read=0, backoff_factor=0.5, allowed_methods=None, status_forcelist=[502, 503], raise_on_status=False)


class NotFound(Exception):
    """The server does not know what was asked about."""


class Unavailable(Exception):
    """The server gave no answer, and nothing suggests that the address, the token or the query is wrong."""


class Refused(Exception):
    """The server found fault with a file or an option. The message is the server's."""


class _Bearer(requests.auth.AuthBase):
    """Passes a token through `auth`, because requests lets ~/.netrc overwrite a plain header."""

    def __init__(self, header: str | None) -> None:
        self.header = header

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.header:
            request.headers["Authorization"] = self.header
        return request


def get(url: str, token: str, route: str, query: Mapping[str, Any], wait: int = 0) -> Any:
    """Raises InputError for a wrong address, token or query."""
    address, token = urlsplit(url), token.strip()
    if address.scheme not in ("http", "https") or not address.hostname:
        raise InputError("The server's address must be of the form http(s)://HOST[:PORT]")
    if not token:
        raise InputError("This needs a token: create one with `observe token create NAME --scope read`")

    with _reaching(url):
        response = requests.get(
            f"{url.rstrip('/')}/api/v1/{route}",
            params=query,
            auth=_Bearer(f"Bearer {token}"),
            timeout=(_REPLY_SECONDS, wait + _REPLY_SECONDS),
            allow_redirects=False,
        )
    if response.status_code == 200:
        return response.json()
    error_text = _error_text(response)
    # A 404 without the API's error text is a wrong address, not an unknown table.
    if response.status_code == 404 and error_text:
        raise NotFound(error_text)
    answer = f"answered {response.status_code}: {error_text or response.reason}"
    if response.status_code >= 500:
        raise Unavailable(f"the server {answer}")
    hint = "Use a token of scope `read`" if response.status_code in (401, 403) else "Check the address and the filters"
    raise InputError(f"The server {answer.rstrip('.')}. {hint}")


def post_artifacts(files: Mapping[str, bytes], query: Mapping[str, Any]) -> Any:
    """Posts to the server of OpenLineage's HTTP transport. Returns None if OpenLineage is switched off."""
    transport = OpenLineageClient().transport
    if transport.kind == "noop":
        return None
    http: Any = next((one for one in getattr(transport, "transports", [transport]) if "http" in str(one.kind)), None)
    if not http:
        raise InputError("Artifacts go only over HTTP. Set OPENLINEAGE_URL and OPENLINEAGE_API_KEY")
    config = http.config
    url = urljoin(urljoin(config.url.strip(), config.endpoint).rstrip("/"), "dbt/artifacts")
    body, content_type = encode_multipart_formdata({name: (f"{name}.json", text) for name, text in files.items()})
    with _reaching(url), requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=_RETRY))
        response = session.post(
            url,
            params=query,
            data=gzip.compress(body, 3),
            headers={**config.custom_headers, "Content-Type": content_type, "Content-Encoding": "gzip"},
            auth=_Bearer(config.auth.get_bearer()),
            verify=getattr(http, "verify", config.verify),
            cert=getattr(http, "cert", None),
            timeout=(_REPLY_SECONDS, _ARTIFACT_SECONDS),
            allow_redirects=False,
        )
    if response.status_code in (200, 201):
        return response.json()
    error_text = _error_text(response)
    if response.status_code == 400 and error_text:
        raise Refused(error_text)
    raise InputError(f"The server answered {response.status_code}: {error_text or response.reason}")


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    address = urlsplit(url)
    try:
        yield
    except requests.exceptions.SSLError as error:
        raise InputError(f"No secure connection to {address.hostname}: {describe(error)}") from None
    except requests.RequestException as error:
        problem = "did not answer in time" if isinstance(error, requests.Timeout) else "cannot be reached"
        raise Unavailable(f"the server at {address.netloc.rpartition('@')[2]} {problem}") from None


def _error_text(response: requests.Response) -> str | None:
    try:
        return str(response.json()["error"])
    except (KeyError, TypeError, ValueError):
        return None
