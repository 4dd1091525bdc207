"""Sends a person to the provider, and checks the answer that they come back with. Authlib does the protocol."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError

from lineage.events.values import strings
from observe.accounts.sso.users import GOOGLE, UNREACHABLE, SignInError, groups_in, verified_flag
from observe.common.sso_settings import SingleSignOn
from observe.common.urls import page_url
from observe.common.wording import shorten

TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


def begin(request: HttpRequest, sso: SingleSignOn, switch: bool = False) -> HttpResponse:
    """With `switch`, the provider asks who is signing in, even if somebody is signed in there already."""
    with _explained():
        client = _client(sso)
        options = {"prompt": _switching_prompt(client.load_server_metadata())} if switch else {}
        response: HttpResponse = client.authorize_redirect(request, page_url("sso-callback"), **options)
        return response


def _switching_prompt(metadata: dict[str, Any]) -> str:
    """Not every provider has a list of accounts to choose from. Google has one, and does not document `login`."""
    has_list = metadata.get("issuer") in GOOGLE or "select_account" in strings(metadata.get("prompt_values_supported"))
    return "select_account" if has_list else "login"


def finish(request: HttpRequest, sso: SingleSignOn) -> tuple[dict[str, Any], bool]:
    """Returns the claims of a valid ID token, with any that only UserInfo has, and whether they are complete."""
    with _explained():
        client = _client(sso)
        audience = {"aud": {"essential": True, "values": [sso.client_id]}}
        token = client.authorize_access_token(request, claims_options=audience)
        if "id_token" not in token:
            raise SignInError("The provider sent no ID token.")
        claims = dict(token["userinfo"])
        lacks = verified_flag(claims) is None or (sso.groups and not groups_in(claims, sso))
        if not (lacks and client.server_metadata.get("userinfo_endpoint")):
            return claims, True
        try:
            more = dict(client.userinfo(token=token))
        except requests.RequestException as error:
            logger.warning("The provider's UserInfo endpoint gave no answer: %s", shorten(str(error), 500))
            return claims, False
        if more.get("sub") != claims["sub"]:
            raise ValueError("UserInfo describes another person than the ID token.")
        if claims.get("email", more.get("email")) != more.get("email"):
            more.pop("email_verified", None)  # The flag is about another address.
        return more | {key: value for key, value in claims.items() if value != []}, True


def _client(sso: SingleSignOn) -> Any:
    """Discovery runs at each sign-in, so that new keys and endpoints need no restart. Authlib checks its issuer."""
    oauth: Any = OAuth()
    return oauth.register(
        "provider",
        client_id=sso.client_id,
        client_secret=sso.client_secret or None,
        server_metadata_url=f"{sso.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": sso.scopes, "code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )


@contextmanager
def _explained() -> Iterator[None]:
    """Logs an error and raises a SignInError with fixed text, because the error's own text can come from the URL."""
    try:
        yield
    except requests.RequestException as error:
        logger.warning("The single sign-on provider gave no answer: %s", shorten(str(error), 500))
        raise SignInError(UNREACHABLE, status=502) from None
    except (AuthlibBaseError, JoseError, ValueError) as error:
        logger.warning("A single sign-on was refused: %s", shorten(f"{type(error).__name__} {error}", 500))
        reasons = {
            "mismatching_state": "That sign-in was already used, or began in another browser. Try again.",
            "mismatching_issuer": "The provider calls itself by another address than OBSERVE_OIDC_ISSUER.",
            "access_denied": "The provider did not let you in.",
        }
        other = "The provider's answer could not be trusted. The server's log says why."
        raise SignInError(reasons.get(getattr(error, "error", ""), other)) from None
