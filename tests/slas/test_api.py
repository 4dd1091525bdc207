from tests.support.world import hour, table, write

TERMS = {"name": "orders-by-six", "dataset": table("orders"), "deadline": "06:00"}
JSON = "application/json"


def test_an_sla_is_created_read_changed_paused_and_deleted(world, api):
    client = api("admin")
    created = client.post("/api/v1/slas", TERMS, JSON)
    assert (created.status_code, created.json()["state"]) == (201, "pending")
    url = f"/api/v1/slas/{created.json()['id']}"
    world.live(write("orders", hour("05:00")))
    [found] = client.get("/api/v1/slas", {"state": "met"}).json()["items"]
    assert (found["name"], found["hit_rate"], found["next_deadline"]) == ("orders-by-six", 1, "2026-09-02T06:00:00Z")
    assert "Too little history" in found["forecast"]["summary"]
    [period] = client.get(f"{url}/periods").json()["items"]
    assert period == {
        "kind": "deadline",
        "at": "2026-09-01T06:00:00Z",
        "met": True,
        "delivered_at": "2026-09-01T05:00:00Z",
    }

    assert client.put(url, found["terms"], JSON).json() == found
    assert client.put(url, TERMS | {"deadline": "07:00"}, JSON).json()["terms"]["deadline"] == "07:00"
    assert client.post(f"{url}/pause").json()["state"] == "paused"
    assert client.post(f"{url}/resume").json()["state"] == "pending"
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == 404


def test_a_refusal_names_the_field(api):
    client = api("admin")
    client.post("/api/v1/slas", TERMS, JSON)
    for change, field in [({}, "name"), ({"timezone": "Mars"}, "timezone"), ({"freshnes": "1h"}, "freshnes")]:
        reply = client.post("/api/v1/slas", TERMS | change, JSON)
        assert (reply.status_code, reply.json()["error"].split(":")[0]) == (400, field)


def test_only_an_admin_token_changes_anything(world, api):
    url, reader = f"/api/v1/slas/{world.sla(freshness='1h').id}", api("read")
    assert reader.get(url).status_code == 200
    replies = [reader.post(path, TERMS, JSON) for path in ("/api/v1/slas", "/api/v1/products", f"{url}/pause")]
    replies += [method(path) for method in (reader.put, reader.delete) for path in (url, "/api/v1/products/1")]
    assert {reply.status_code for reply in replies} == {403}
