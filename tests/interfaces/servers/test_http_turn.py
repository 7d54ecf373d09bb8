"""An agent's whole turn over HTTP, and the names that lore's client reads."""

import inspect

import pytest
from fastapi.testclient import TestClient

from lossless_memory.interfaces.http import create_app
from tests.interfaces.servers.test_http import contents, refused
from tests.support import assistant, chatter, user

CHAT = "/v1/conversations/tickets%2F7"


@pytest.fixture
def client(memory):
    return TestClient(create_app(memory), "http://localhost")


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_a_turn_is_what_python_gives(client, memory, format):
    said = [user("I'm allergic to nuts.", id="m1"), *chatter(39, 1), user("Order 1007? \U0001f642")]
    stored = client.post(f"{CHAT}/messages", json={"messages": said}).json()["messages"]
    assert [each["raw"] for each in stored] == said
    retry = client.post(f"{CHAT}/messages", json={"messages": said[:1]})
    assert retry.json()["messages"] == stored[:1]

    options = {"query": True, "profile": True, "system": "Be brief.", "recall": {"k": 2}}
    memory.conversation("tickets/7").context(900, format=format, **options)  # It compacts.
    sent = client.post(f"{CHAT}/context", json={"budget": 900, "format": format, **options}).json()
    context = memory.conversation("tickets/7").context(900, format=format, **options)
    assert (sent["messages"], sent["system"]) == (context.messages, context.system)
    assert [each["id"] for each in sent["recalled"]] == [hit.id for hit in context.recalled] != []

    new = client.post(f"{CHAT}/sync", json={"history": [*said, assistant("Shipped.")]}).json()
    page = client.get(f"{CHAT}/messages", params={"offset": 41}).json()
    assert new == page
    assert [each["raw"] for each in page["messages"]] == [assistant("Shipped.")]
    assert client.get(f"{CHAT}/messages", params={"limit": 5}).json()["next_offset"] == 5
    assert client.get("/v1/profile").json()["entries"][0]["text"] == "I'm allergic to nuts."


def test_bad_turns_are_refused_with_their_remedy(client):
    client.post(f"{CHAT}/messages", json={"messages": [user("Hello there.", id="m1")]})
    for path, body, status, cause in [
        ("messages", {"messages": [user("Fine."), {"content": "No role."}]}, 422, "role"),
        ("messages", {"messages": [user("Other.", id="m1")]}, 409, "m1"),
        ("sync", {"history": [], "boundary": "rewnd"}, 422, "rewind"),
        ("context", {"budget": 500, "timezone": "Mars/Base"}, 422, "time zone"),
        ("context", {"budget": 1}, 422, "budget="),
        ("context", {"budget": 500, "recall": {"kk": 1}}, 422, "'k'"),
        ("context", {"budget": 500, "format": "openia"}, 422, "openai"),
    ]:
        refused(client.post(f"{CHAT}/{path}", json=body), status, cause)
    assert len(client.get(f"{CHAT}/messages").json()["messages"]) == 1


def test_forget_takes_exactly_one_target(client, memory):
    old, named = memory.remember("Old.", at="2020-01-01"), memory.remember("Named.")
    said, last = memory.conversation("c").append(user("Said.")), memory.remember("Last.")
    for body in ({}, {"dry_run": True}, {"ids": []}, {"ids": named.id, "all": True}):
        refused(client.post("/v1/forget", json=body), 422, "either ids")
    refused(client.post("/v1/forget", json={"all": True, "echoes": True}), 422, "echoes")
    assert client.post("/v1/forget", json={"all": True, "dry_run": True}).json()["dry_run"]
    targets = [{"before": "2021-01-01"}, {"ids": named.id}, {"conversation": "c"}, {"all": True}]
    receipts = [client.post("/v1/forget", json=target).json() for target in targets]
    assert [receipt["ids"] for receipt in receipts] == [[r.id] for r in (old, named, said, last)]


def test_a_replay_of_what_was_forgotten_is_never_a_silent_success(client, memory):
    def post(*messages):
        return client.post(f"{CHAT}/messages", json={"messages": messages})

    secret = user("My PIN is 4711.", id="m1")
    memory.forget(post(secret).json()["messages"][0]["id"])
    refused(post(secret), 409, "forgotten")
    mixed = post(secret, user("Hello again.", id="m2")).json()
    assert ([each["external_id"] for each in mixed["messages"]], mixed["forgotten"]) == (["m2"], 1)


def test_a_search_has_every_option_of_recall(client, memory):
    memory.conversation("c").extend([user("The pump leaks."), assistant("Which pump?")])
    options = {"query": "pump", "role": "assistant", "mode": "full_text", "as_of": "2100-01-01"}
    assert contents(client.get("/v1/retrieve", params=options)) == ["Which pump?"]
    refused(client.get("/v1/retrieve?query=pump&mode=exact"), 422, "full_text")
    route = client.get("/openapi.json").json()["paths"]["/v1/retrieve"]["get"]
    offered = {each["name"] for each in route["parameters"]} - {"limit", "type", "format"}
    assert offered == set(inspect.signature(memory.recall).parameters) - {"k", "kinds"}


def test_where_filters_a_search_and_a_listing(client, memory):
    for site in ("s7", "s8"):
        memory.remember(f"The pump at {site} leaks.", metadata={"site": site})
    for path, params in [("/v1/retrieve", {"query": "pump"}), ("/v1/memories", {})]:
        for where in ("site=s7", '{"site": "s7"}'):
            found = client.get(path, params=params | {"where": where})
            assert contents(found) == ["The pump at s7 leaks."]
        refused(client.get(path, params=params | {"where": "s7"}), 422, "KEY=VALUE")


def test_lores_field_names_are_there_beside_ours(client, memory):
    ids = [memory.remember(text, tags="old").id for text in ("Likes tea.", "No <coffee>.")]
    merge = {"source_ids": ids, "content": "Tea, never <coffee>.", "tags": ["drink"]}
    merged = client.post("/v1/memories/consolidate", json=merge).json()
    assert (merged["tags"], merged["created_at"]) == (["drink"], merged["at"])
    traced = client.get(f"/v1/memories/{ids[0]}/supersession-chain").json()
    assert traced["events"] == traced["chain"]
    assert traced["events"][0]["ts"] == traced["events"][0]["at"]
    sources = client.get(f"/v1/memories/{merged['id']}/provenance").json()["sources"]
    assert [source["memory_id"] for source in sources] == ids
    assert client.get("/v1/memories/at_time", params={"at": "2100-01-01"}).json()["total"] == 1
    failure = client.get("/v1/retrieve").json()
    assert failure["detail"] == failure["error"]
    found = client.get("/v1/retrieve", params={"query": "tea", "format": "xml"}).json()
    assert ">Tea, never &lt;coffee&gt;.</memory>" in found["formatted"]
