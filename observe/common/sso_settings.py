"""Reads the settings of single sign-on."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from observe.common import environment as env
from observe.common.extras import require_extra
from observe.common.inputs import parse_flag

ROLES = ("admin", "editor", "viewer")


@dataclass(frozen=True)
class SingleSignOn:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    label: str
    scopes: str
    groups_claim: str
    groups: dict[str, list[str]]  # These are the groups that give each role, with the highest role first.
    domains: list[str]


def single_sign_on() -> SingleSignOn | None:
    if not (issuer := env.url("OBSERVE_OIDC_ISSUER", ["https", "http"])):
        return None
    if issuer.startswith("http:") and urlsplit(issuer).hostname not in ("localhost", "127.0.0.1", "::1"):
        raise ImproperlyConfigured("OBSERVE_OIDC_ISSUER must start with https://")
    require_extra("sso", "authlib", "Single sign-on")
    found = SingleSignOn(
        issuer=issuer.removesuffix("/.well-known/openid-configuration"),
        client_id=env.text("OBSERVE_OIDC_CLIENT_ID"),
        client_secret=env.text("OBSERVE_OIDC_CLIENT_SECRET"),
        label=env.text("OBSERVE_OIDC_NAME", "single sign-on"),
        scopes=" ".join(
            dict.fromkeys(["openid", *env.text("OBSERVE_OIDC_SCOPES", "email profile").replace(",", " ").split()])
        ),
        groups_claim=env.text("OBSERVE_OIDC_GROUPS_CLAIM", "groups"),
        groups={role: names for role in ROLES if (names := env.words(f"OBSERVE_OIDC_{role.upper()}_GROUPS"))},
        domains=[domain.lower().removeprefix("@") for domain in env.words("OBSERVE_OIDC_DOMAINS")],
    )
    if not found.client_id:
        raise ImproperlyConfigured("Single sign-on needs OBSERVE_OIDC_CLIENT_ID.")
    if not found.groups and not found.domains:
        raise ImproperlyConfigured(
            "Say who may sign in: set OBSERVE_OIDC_DOMAINS, or groups such as OBSERVE_OIDC_VIEWER_GROUPS."
        )
    return found


def passwords(sso: SingleSignOn | None) -> bool:
    try:
        allowed = parse_flag(env.text("OBSERVE_PASSWORDS", "on"))
    except ValueError as error:
        raise ImproperlyConfigured(f"OBSERVE_PASSWORDS: {error}") from None
    if not allowed and not sso:
        raise ImproperlyConfigured("With OBSERVE_PASSWORDS off and no OBSERVE_OIDC_ISSUER, nobody could sign in.")
    return allowed
