import json
import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import jsonschema
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.testclient import TestClient

from lossless_memory import IncompatibleStore, InvalidInput, Memory, StoreBusy, StoreError
from lossless_memory.interfaces.http import create_app, serve
from tests.support import user
from tests.tools.world import MISSING

JSON = {"Content-Type": "application/json"}
PUBLIC = ("/health", "/ready", "/docs", "/openapi.json")
BEARER = {"Authorization": "Bearer s3cret"}


@contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def start(memory):
    """Starts a loopback server with these settings, and returns a client of it."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running(create_app(memory, **settings)))


@pytest.fixture
def client(start):
    return start()


def refused(response, status, saying):
    assert response.status_code == status, response.text
    assert saying in response.json()["error"]


def contents(response):
    return [each["content"] for each in response.json()["memories"]]


def test_every_route_answers_as_its_openapi_document_says(client):
    document = client.get("/openapi.json").json()
    uncalled = {(verb, path) for path, verbs in document["paths"].items() for verb in verbs}

    def ask(verb, path, id=None, **request):
        response = client.request(verb, path.format(id=id, conversation=id), **request)
        [status] = [code for code in document["paths"][path][verb]["responses"] if code < "3"]
        assert response.status_code == int(status), response.text
        body = document["paths"][path][verb]["responses"][status]["content"]["application/json"]
        jsonschema.validate(
            response.json(), body["schema"] | {"components": document["components"]}
        )
        uncalled.discard((verb, path))
        return response.json()

    def create(text, **fields):
        return ask("post", "/v1/memories", json={"content": text, "at": "2023-01-01", **fields})

    tea = create("Likes tea.", type="preference", tags=["drink"], metadata={"n": 1})
    coffee, porto, lisbon = map(create, ["No coffee.", "Lives in Porto.", "Lives in Lisbon."])
    assert ask("get", "/v1/memories/{id}", tea["id"]) == tea
    assert (tea["type"], tea["tags"], tea["metadata"]) == ("preference", ["drink"], {"n": 1})

    change = {"superseded_by": lisbon["id"], "reason": "Moved."}
    event = ask("post", "/v1/memories/{id}/supersede", porto["id"], json=change)
    assert change.items() <= event.items()
    assert ask("get", "/v1/memories/{id}/supersession-chain", porto["id"])["chain"] == [event]

    sources = [tea["id"], coffee["id"]]
    merge = {"source_ids": sources, "content": "Tea, never coffee."}
    merged = ask("post", "/v1/memories/consolidate", json=merge)
    assert merged["superseded_count"] == 2
    traced = ask("get", "/v1/memories/{id}/provenance", merged["id"])
    assert [source["id"] for source in traced["sources"]] == sources
    assert traced["chain"] == traced["metadata_sources"] == []

    def ids(path, **params):
        return [each["id"] for each in ask("get", path, params=params)["memories"]]

    assert ids("/v1/memories") == [merged["id"], lisbon["id"]]
    assert set(ids("/v1/memories/at_time", at="2023-06-01")) == {
        *sources,
        porto["id"],
        lisbon["id"],
    }
    assert ids("/v1/retrieve", query="lives") == [lisbon["id"]]

    chat, said = "/v1/conversations/{conversation}", {"messages": [user("I never eat meat.")]}
    stored = ask("post", f"{chat}/messages", "c", json=said)
    assert ask("post", f"{chat}/sync", "c", json={"history": said["messages"]})["messages"] == []
    assert ask("get", f"{chat}/messages", "c") | {"forgotten": 0} == stored
    assert ask("get", "/v1/conversations") == {"conversations": ["c"]}
    assert ask("post", f"{chat}/context", "c", json={"budget": 500, "query": "Lisbon"})["recalled"]
    assert ask("get", "/v1/profile")["entries"]
    assert ask("post", "/v1/forget", json={"conversation": "c"})["counts"] == {"message": 1}
    assert ask("get", "/health") == ask("get", "/ready") == {"status": "ok"}
    assert uncalled == {("get", "/v1/export")}  # It is no JSON document.


def test_each_failure_has_a_status_and_a_remedy_and_writes_nothing(client, memory):
    old, new = memory.remember("Old.").id, memory.remember("New.").id
    memory.supersede(old, new)
    before = memory.activity()
    for path in ("", "/provenance", "/supersession-chain"):
        refused(client.get(f"/v1/memories/{MISSING}{path}"), 404, MISSING)
    for path, status, saying in [
        ("/v1/retrieve", 422, "query"),
        ("/v1/retrieve?query=x&limit=0", 422, "limit"),
        ("/v1/retrieve?query=x&min_score=nan", 422, "min_score"),
        ("/v1/retrieve?query=x&scope=other", 422, "scope"),
        ("/v1/memories?since=soon", 422, "2024-01-19"),
        ("/v1/memories?offset=-1", 422, "offset"),
        ("/v1/memories/at_time", 422, "query.at"),
        ("/v1/memories/at_time?at=", 422, "2024-01-19"),
        ("/v1/memories/a'%20OR%20'b'='b", 404, "No record"),
        ("/v2/memories", 404, "/docs"),
    ]:
        refused(client.get(path), status, saying)
    for path, body, status, saying in [
        ("", {}, 422, "content"),
        ("", {"content": " "}, 422, "empty"),
        ("", {"content": "x", "tag": ["typo"]}, 422, "body.tag"),
        ("", {"content": "x", "sources": [MISSING]}, 404, MISSING),
        ("", ["content"], 422, "body"),
        ("/consolidate", {"source_ids": [new, MISSING], "content": "x"}, 404, MISSING),
        ("/consolidate", {"source_ids": [], "content": "x"}, 422, "source_ids is empty"),
        ("/consolidate", {"source_ids": [new, old], "content": "x"}, 409, "already superseded"),
        (f"/{MISSING}/supersede", {}, 404, MISSING),
        (f"/{new}/supersede", {"superseded_by": MISSING}, 404, MISSING),
        (f"/{new}/supersede", {"superseded_by": new}, 422, "itself"),
        (f"/{new}/supersede", {"superseded_by": old}, 409, "cycle"),
    ]:
        refused(client.post(f"/v1/memories{path}", json=body), status, saying)
    for text, status, saying in [
        (b'{"content": ', 422, "JSON"),
        (b'{"content": "x", "metadata": {"n": NaN}}', 422, "nan"),
        (b'{"content": "\xff"}', 400, "body"),
        (b"[" * 100_000, 400, "body"),
    ]:
        refused(client.post("/v1/memories", content=text, headers=JSON), status, saying)
    refused(client.post("/v1/memories", data={"content": "x"}), 422, "Content-Type")
    refused(client.delete(f"/v1/memories/{new}"), 405, "/docs")
    assert memory.activity() == before


@pytest.mark.parametrize(
    ("fault", "status", "logged"),
    [
        (StoreBusy("Others hold db.test."), 503, "db.test"),
        (StoreError("The disk of db.test is full."), 503, "db.test"),
        (IncompatibleStore("db.test is damaged."), 500, "db.test"),
        (RuntimeError("db.test cannot take hunter2"), 500, "RuntimeError"),
    ],
)
def test_a_servers_fault_is_told_to_its_log(
    client, memory, monkeypatch, caplog, fault, status, logged
):
    def commit(*_, **__):
        raise fault

    monkeypatch.setattr(memory._store(), "commit", commit)
    response = client.post("/v1/memories", json={"content": "hunter2"})
    assert (response.status_code, "retry-after" in response.headers) == (status, status == 503)
    assert "db.test" not in response.text
    assert logged in caplog.text
    assert "hunter2" not in caplog.text


def test_a_search_in_which_every_retriever_failed_is_not_an_empty_result():
    class Broken:
        name = "broken"

        def retrieve(self, query):
            raise OSError("The index is gone.")

    with Memory.open("memory://", embedder=None, retrievers=[Broken()]) as memory:
        memory.remember("Likes tea.")
        with running(create_app(memory)) as client:
            refused(client.get("/v1/retrieve?query=tea"), 503, "The index is gone.")


def test_nulls_bare_strings_and_no_body_are_understood(client):
    note = {"content": "Likes tea.", "type": None, "tags": "hot drink", "sources": None}
    made = client.post("/v1/memories", json=note).json()
    assert (made["type"], made["tags"]) == ("fact", ["hot drink"])
    merge = {"source_ids": made["id"], "content": "Tea.", "reason": None}
    merged = client.post("/v1/memories/consolidate", json=merge).json()
    assert client.post(f"/v1/memories/{merged['id']}/supersede").json()["superseded_by"] is None


def test_an_offset_whose_plus_was_not_escaped_keeps_its_meaning(client, memory):
    memory.remember("Opened.", at="2024-01-01T11:30:00Z")
    assert contents(client.get("/v1/memories/at_time?at=2024-01-01T12:00:00+00:00")) == ["Opened."]
    assert contents(client.get("/v1/memories/at_time?at=2024-01-01T12:00:00+01:00")) == []


def test_nul_and_lone_surrogates_come_back_identical(client):
    text = "odd a\x00b\ud83d"
    note = {"content": text, "tags": [text], "metadata": {text: text}}
    made = client.post("/v1/memories", content=json.dumps(note), headers=JSON).json()
    assert note.items() <= made.items()
    assert contents(client.get("/v1/retrieve?query=odd")) == [text]
    assert (
        client.post("/v1/memories", content=json.dumps({text: 1}), headers=JSON).status_code == 422
    )


def test_pages_and_filters(client, memory):
    texts = [f"Note {n}." for n in range(7)]
    for n, text in enumerate(texts):
        memory.remember(text, kind="goal" if n < 2 else "fact", tags=["all", f"t{n}"])
    memory.conversation("c").append(user("A note on tea."))
    memory.scope("other").remember("Note of another scope.")
    seen, offset = [], 0
    while offset is not None:
        page = client.get("/v1/memories", params={"limit": 3, "offset": offset})
        seen, offset = seen + contents(page), page.json()["next_offset"]
    assert seen == texts[::-1]
    assert contents(client.get("/v1/memories?type=goal")) == ["Note 1.", "Note 0."]
    assert contents(client.get("/v1/retrieve?query=note&tags=all&tags=t3")) == ["Note 3."]
    assert contents(client.get("/v1/retrieve?query=note&conversation=c")) == ["A note on tea."]
    empty = client.get("/v1/retrieve?query=another&since=2020-01-01").json()
    assert (empty["count"], empty["filters"]) == (0, {"since": "2020-01-01T00:00:00Z"})


def test_one_of_several_racing_consolidations_wins(client, memory):
    sources = [memory.remember(text).id for text in "ab"]

    def merge(n):
        body = {"source_ids": sources, "content": f"Merge {n}."}
        return client.post("/v1/memories/consolidate", json=body).status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(merge, range(6))) == [201, *[409] * 5]


def test_the_host_header_must_name_this_server(start):
    client = start(hosts="memory.test")
    for host in ("localhost:1", "[::1]:8765", "MEMORY.test"):
        assert client.get("/v1/memories", headers={"Host": host}).status_code == 200
    for host in ("rebound.test", "localhost.rebound.test", "127.0.0.1@rebound.test", "192.0.2.1"):
        refused(client.get("/health", headers={"Host": host}), 403, "--allow-host")


def test_only_allowed_pages_may_call(start, memory):
    client = start(origins="http://localhost:3000/", token="s3cret")

    def post(origin):
        headers = {"Origin": origin, **BEARER}
        return client.post("/v1/memories", json={"content": origin}, headers=headers)

    for origin in ("https://page.test", "null", "http://localhost:3001"):
        refused(post(origin), 403, "--allow-origin")
    assert not memory.notes()
    assert post(str(client.base_url)).status_code == 201
    assert post("http://localhost:3000").headers["access-control-allow-origin"]
    preflight = {
        "Origin": "http://localhost:3000",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    assert client.options("/v1/memories", headers=preflight).status_code == 200


def test_a_token_guards_all_but_health_and_documentation(start):
    client = start(token="s3cret")
    for given in (b"", b"Bearer", b"Bearer s3cre", b"Basic s3cret", b"Bearer s3cr\xe9t"):
        response = client.get("/v1/memories", headers={"Authorization": given})
        refused(response, 401, "Bearer TOKEN")
        assert response.headers["www-authenticate"] == "Bearer"
    assert client.get("/v1/memories", headers=BEARER).status_code == 200
    assert all(client.get(path).is_success for path in PUBLIC)


def test_without_a_token_only_loopback_is_served(memory, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listened."))
    for host in ("0.0.0.0", "::", "memory.test"):
        with pytest.raises(InvalidInput, match="needs a bearer token"):
            serve(memory, host=host)
    # This client opens no socket: it only tells the app which address a request came in on.
    elsewhere = {"base_url": "http://192.0.2.1", "headers": {"Host": "localhost", **BEARER}}
    refused(TestClient(create_app(memory), **elsewhere).get("/v1/memories"), 403, "loopback alone")
    assert (
        TestClient(create_app(memory, token="s3cret"), **elsewhere).get("/v1/memories").is_success
    )


def test_a_large_body_is_refused_whether_or_not_it_gives_its_length(start, memory):
    client = start(max_body_bytes=100)
    fits, over = (json.dumps({"content": "x" * n}).encode() for n in (85, 86))
    for body in (over, iter([over[:60], over[60:]])):
        refused(client.post("/v1/memories", content=body, headers=JSON), 413, "over 100 bytes")
    assert not memory.notes()
    assert client.post("/v1/memories", content=fits, headers=JSON).status_code == 201


def test_a_read_only_server_says_so(start, memory):
    client, id = start(read_only=True), memory.remember("Stays.").id
    for path in ("", "/consolidate", f"/{id}/supersede"):
        refused(client.post(f"/v1/memories{path}", json={}), 403, "read-only")
    assert contents(client.get("/v1/memories")) == ["Stays."]
    assert re.findall("POST (.*?)<", client.get("/docs").text) == [
        "/v1/conversations/{conversation}/context"
    ]


def test_mounted_apps_keep_their_own_scope_and_guard(memory):
    outer = FastAPI()
    outer.get("/own")(lambda: "untouched")
    outer.mount("/ana", create_app(memory.scope("ana"), token="s3cret", max_body_bytes=100))
    outer.mount("/ben", create_app(memory.scope("ben")))
    with running(outer) as client:
        made = client.post("/ana/v1/memories", json={"content": "Hers."}, headers=BEARER).json()
        assert [note.id for note in memory.scope("ana").notes()] == [made["id"]]
        refused(client.get(f"/ben/v1/memories/{made['id']}"), 404, "No record")
        refused(client.get("/ana/v1/memories"), 401, "token")
        refused(client.post("/ana/v1/memories", json="x" * 200, headers=BEARER), 413, "over")
        assert client.get("/ana/openapi.json").json()["servers"] == [{"url": "/ana"}]
        assert client.get("/own", headers={"Origin": "null"}).json() == "untouched"


def test_the_documentation_lists_every_route_and_loads_nothing(client):
    page = client.get("/docs").text
    assert all(path in page for path in client.get("/openapi.json").json()["paths"])
    assert not re.search("https?://|<script", page)


@pytest.mark.parametrize(
    "settings",
    [{"token": ""}, {"token": "a b"}, {"origins": "*"}, {"hosts": "*.test"}, {"max_body_bytes": 0}],
)
def test_settings_that_would_not_guard_are_refused(memory, settings):
    with pytest.raises(InvalidInput):
        create_app(memory, **settings)


def test_a_port_in_use_is_explained(memory):
    with socket.create_server(("127.0.0.1", 0)) as ours, pytest.raises(InvalidInput, match="port"):
        serve(memory, port=ours.getsockname()[1])


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_the_command_serves_a_shared_store_until_stopped(program, tmp_path, monkeypatch, stop):
    monkeypatch.setenv("LOSSLESS_MEMORY_TOKEN", "s3cret")
    store = tmp_path / "agent.duckdb"
    command = [program, "serve", "--url", store, "--scope", "ana", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            with (
                httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
                Memory.open(store) as memory,
            ):
                refused(client.get("/v1/memories"), 401, "token")
                memory.scope("ana").remember("From the agent.")
                assert contents(client.get("/v1/memories", headers=BEARER)) == ["From the agent."]
            server.send_signal(signal.Signals[stop])
            assert (server.wait(30), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_one_entry_of_the_profile_is_superseded_and_its_neighbour_stays(memory, client):
    said = memory.conversation("c").append(user("I'm vegan. I live in Porto."))
    path = f"/v1/memories/{said.id}/supersede"
    refused(client.post(path), 422, "exactly one statement")
    assert client.post(path, json={"statement": "vegan"}).is_success
    assert [entry.text for entry in memory.profile()] == ["I live in Porto."]
