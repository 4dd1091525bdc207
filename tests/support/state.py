"""What an installation answers, in a form that two installations can be compared by."""

import json


def items(app, route, **query):
    page = app.get(route, **query)
    found = page["items"]
    while page["next"]:
        page = json.loads(app.request(page["next"].removeprefix(app.url)).body)
        found += page["items"]
    return sorted(json.loads(json.dumps(found).replace(app.url, "")), key=lambda item: item["id"])


def state(app):
    """Returns the datasets, checks, edges and open incidents.

    It leaves out what depends on when events arrived, such as the ids of incidents.
    """
    graph = app.get("graph", namespace="postgres://warehouse:5432", name="shop.marts.orders", direction="both", depth=9)
    incidents = items(app, "incidents", state="open")
    return {
        "datasets": items(app, "datasets"),
        "checks": items(app, "checks"),
        "edges": sorted((edge["source"], edge["target"]) for edge in graph["edges"]),
        "incidents": sorted((sorted(each["checks"]), json.dumps(each["origin"])) for each in incidents),
    }
