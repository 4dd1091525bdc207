"""Receives OpenLineage events over HTTP, and looks things up in them."""

import json

from servers import PASSWORD

# This is how dbt-ol names the table of the `duckdb_file` fixture.
DUCKDB_ORDERS = ("duckdb://shop.duckdb", "shop.main.orders")


class Events(list):
    status = 201

    def receive(self, request, body):
        self.append(json.loads(body))
        return self.status, {}

    def closing(self, job=None):
        return [each for each in self if each["eventType"] != "START" and job in (None, each["job"]["name"])]

    def last(self, job=None):
        return self.closing(job)[-1]

    def assert_nothing_private(self):
        text = json.dumps(self)
        assert PASSWORD not in text
        assert "private" not in text


def facets_of(event, name):
    (dataset,) = [each for each in event["inputs"] if each["name"] == name]
    return dataset["inputFacets"]


def assertions(event, name="shop.raw.orders"):
    return facets_of(event, name)["dataQualityAssertions"]["assertions"]


def by_check(event, name="shop.raw.orders"):
    return {(each["name"], each.get("column")): each for each in assertions(event, name)}


def statuses(event, name="shop.raw.orders"):
    return {check: each["status"] for check, each in by_check(event, name).items()}


def datasets(event, side="inputs"):
    return [(each["namespace"], each["name"]) for each in event[side]]
