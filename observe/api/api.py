"""Puts the API's routers together, and builds its OpenAPI document."""

from importlib.metadata import version
from typing import Any

from django.http import HttpRequest, JsonResponse
from ninja import NinjaAPI

from lineage.dbt.files import SCHEMAS
from observe.api import (
    catalogue,
    check_rules,
    checks,
    environments,
    impact,
    incidents,
    lineage,
    maintenance,
    monitors,
    products,
    quality,
    slas,
)
from observe.api.auth import reader
from observe.api.errors import Error, handle_errors

REFUSALS = {
    400: "A parameter or the body is wrong.",
    401: "No valid token.",
    403: "The token's scope does not allow it.",
    404: "Not found.",
    503: "Try again.",
}
EVENT = {"type": "object", "description": "An OpenLineage run, job or dataset event."}
DBT_FILES = {"type": "object", "required": ["manifest"], "properties": {name: {"type": "object"} for name in SCHEMAS}}
STORED = {201: "Stored durably.", 200: "A repeat."}
# Each route has a summary, a body, its query's parameters and its replies.
INGEST_ROUTES: dict[str, tuple[str, object, tuple[str, ...], dict[int, str]]] = {
    "lineage": ("Send an event", EVENT, (), STORED),
    "lineage/batch": (
        "Send events",
        {"type": "array", "items": EVENT},
        (),
        {204: "All stored durably.", 200: "`failed_events` lists those that were not."},
    ),
    "dbt/artifacts": (
        "Send dbt's artifacts",
        DBT_FILES,
        ("namespace", "job_namespace", "parent", "source", "only", "job"),
        STORED,
    ),
}

api = NinjaAPI(
    title="Lineage Observe",
    version=version("lineage-observe"),
    auth=reader,
    docs_url=None,
    openapi_url=None,
    urls_namespace="api",
)
handle_errors(api)
for part in (
    *(lineage, catalogue, impact, checks, check_rules, quality, incidents),
    *(monitors, slas, products, environments, maintenance),
):
    api.add_router("", part.router)


@api.get("openapi.json", include_in_schema=False)
def openapi(request: HttpRequest) -> JsonResponse:
    return JsonResponse(document())


def document() -> dict[str, Any]:
    """Adds to Ninja's document the ingest routes, which bypass Ninja, and the refusals that any route may give."""
    found: dict[str, Any] = api.get_openapi_schema(path_prefix="/api/v1/")
    for route, (summary, body, parameters, replies) in INGEST_ROUTES.items():
        found["paths"][f"/api/v1/{route}"] = {
            "post": {
                "operationId": f"post_{route.replace('/', '_')}",
                "summary": summary,
                "parameters": [
                    {"name": name, "in": "query", "required": name == "namespace", "schema": {"type": "string"}}
                    for name in parameters
                ],
                "tags": ["Ingest"],
                "security": [{"Bearer": []}],
                "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
                "responses": {code: {"description": text} for code, text in (replies | {413: "Past a limit."}).items()},
            }
        }
    content = {"application/json": {"schema": Error.model_json_schema()}}
    for operations in found["paths"].values():
        for operation in operations.values():
            refusals = {code: {"description": text, "content": content} for code, text in REFUSALS.items()}
            operation["responses"] = refusals | operation["responses"]
    return found
