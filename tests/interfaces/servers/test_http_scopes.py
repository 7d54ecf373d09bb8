"""One server for all users: tokens that are bound to scopes."""

import hashlib
import io
import threading
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from lossless_memory import InvalidInput, Memory
from lossless_memory.adapter import backup
from lossless_memory.interfaces.http import Access, create_app, serve, token_file
from lossless_memory.interfaces.http.token_file import TokenFile
from lossless_memory_inmemory import InMemoryStore
from tests.interfaces.servers.test_http import contents, refused
from tests.support import chatter

TOKENS = {
    "for-ana": Access(["ana", "ana/work ü"], reads="team"),
    "for-bob": "bob",
    "for-reports": Access("bob", read_only=True),
    "for-backend": Access(all_scopes=True),
}


def client_of(app, token):
    return TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {token}"})


@pytest.fixture(params=[TOKENS, TOKENS.get], ids=["mapping", "function"])
def app(request, memory):
    memory.scope("bob").remember("Bob likes coffee.")
    memory.scope("team").remember("The team likes cake.")
    return create_app(memory, tokens=request.param)


def test_a_token_writes_to_its_own_scopes_and_reads_the_shared_ones(app, memory):
    ana, work = client_of(app, "for-ana"), f"/scopes/{quote('ana/work ü', safe='')}"
    assert ana.post("/v1/memories", json={"content": "Ana likes tea."}).is_success
    assert ana.post(f"{work}/v1/memories", json={"content": "At work."}).is_success
    assert contents(ana.get("/scopes/ana/v1/memories")) == ["Ana likes tea."]
    assert [note.text for note in memory.scope("ana/work ü").notes()] == ["At work."]
    found = ana.get("/v1/retrieve", params={"query": "likes"}).json()["memories"]
    assert {each["scope"] for each in found} == {"ana", "team"}
    shared = memory.scope("team").notes()[0].id
    refused(ana.post("/v1/forget", json={"ids": [shared]}), 404, "only reads")
    assert memory.notes() == []


def test_anothers_scope_looks_like_none_at_all(app, memory):
    ana, id = client_of(app, "for-ana"), memory.scope("bob").notes()[0].id
    for verb, path in [("get", "memories"), ("get", f"memories/{id}"), ("post", "forget")]:
        answers = [
            ana.request(verb, f"/scopes/{name}/v1/{path}", json={"all": True})
            for name in ("bob", "team", "nobody")
        ]
        refused(answers[0], 404, "no such scope")
        assert len({(r.status_code, r.text, str(r.headers)) for r in answers}) == 1
    refused(ana.get(f"/v1/memories/{id}"), 404, "No record")
    assert len(memory.scope("bob").notes()) == 1


def test_a_token_may_be_unknown_read_only_or_for_every_scope(app):
    for token in ("", "for-nobody"):
        refused(client_of(app, token).get("/scopes/bob/v1/memories"), 401, "token")
    reports, backend = client_of(app, "for-reports"), client_of(app, "for-backend")
    assert contents(reports.get("/v1/memories")) == ["Bob likes coffee."]
    refused(reports.post("/v1/forget", json={"all": True}), 403, "read-only")
    assert contents(backend.get("/scopes/bob/v1/memories")) == ["Bob likes coffee."]
    refused(backend.get("/v1/memories"), 404, "/scopes/NAME")
    refused(backend.get(f"/scopes/{'a' * 600}/v1/memories"), 422, "limit")
    assert backend.get("/health").is_success


def test_a_plain_token_or_none_keeps_to_the_served_scope(memory):
    for settings in ({}, {"token": "plain"}, {"token": "plain", "tokens": TOKENS}):
        client = client_of(create_app(memory, **settings), "plain")
        assert client.get("/v1/memories").is_success
        refused(client.get("/scopes/bob/v1/memories"), 404, "no such scope")


def test_scopes_can_be_named_under_a_mount(app):
    outer = FastAPI()
    outer.mount("/memory", app)
    found = client_of(outer, "for-backend").get("/memory/scopes/bob/v1/memories")
    assert contents(found) == ["Bob likes coffee."]


@pytest.mark.parametrize("tokens", [{}, ["a"], {"a b": "ana"}, {"a": []}, {"a": 7}])
def test_tokens_that_would_not_guard_are_refused(memory, tokens):
    with pytest.raises(InvalidInput):
        create_app(memory, tokens=tokens)


ENTRY = '[[tokens]]\ntoken = "s3cret"\nscopes = "ana"\n'
HASH = hashlib.sha256(b"s3cret").hexdigest()
HASHED = f'[[tokens]]\nsha256 = "{HASH.upper()}"\nscopes = "bob"\n'


def test_a_file_of_tokens_is_read_as_editors_save_it(tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(f'{ENTRY}reads = ["team"]', encoding="utf-8-sig", newline="\r\n")
    assert TokenFile(path).find("s3cret") == Access("ana", reads="team")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s3cret = 1\ns3cret = 2\n", "line 2"),
        ('s3cret = "ana"', "tables alone"),
        (ENTRY * 2, "entry 2 .* same token"),
        (ENTRY + "s3cret = true", "only have the keys"),
        (ENTRY + 'all_scopes = "false"', "true or false"),
        ('[[tokens]]\ntoken = "s3cret"', "needs some scopes"),
        (ENTRY.replace("token =", "sha256 ="), "64 digits"),
        (ENTRY + f'sha256 = "{HASH}"', "either a token"),
        (ENTRY + HASHED, "entry 2 .* same token"),
        ("# s3cret", "has no"),
    ],
)
def test_a_fault_in_that_file_is_named_without_a_token(tmp_path, text, cause):
    (path := tmp_path / "tokens.toml").write_text(text)
    with pytest.raises(InvalidInput, match=cause) as failure:
        TokenFile(path)
    assert "s3cret" not in str(failure.value).replace(str(path), "")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_file_is_followed_and_a_broken_one_changes_nothing(
    memory, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(token_file, "_POLL_SECONDS", 0.02)
    memory.scope("bob").remember("Bob likes coffee.")
    (path := tmp_path / "tokens.toml").write_text(ENTRY)
    monkeypatch.chdir(tmp_path)
    app = create_app(memory, tokens=Path(path.name))
    monkeypatch.chdir(tmp_path.parent)
    client = client_of(app, "s3cret")
    path.write_text(HASHED)
    eventually(lambda: contents(client.get("/v1/memories")) == ["Bob likes coffee."])
    refused(client_of(app, HASH).get("/v1/memories"), 401, "token")
    for damage in (lambda: path.write_text("[[tokens"), lambda: path.write_text(""), path.unlink):
        caplog.clear()
        damage()
        eventually(lambda: "earlier tokens stay" in caplog.text)
        assert client.get("/v1/memories").is_success
    path.write_text("tokens = []")
    eventually(lambda: client.get("/v1/memories").status_code == 401)
    app.state.policy.close()


def test_a_server_that_ends_stops_following_the_file(memory, tmp_path):
    def followers():
        return {thread for thread in threading.enumerate() if thread.name == "tokens"}

    def interrupt(url):
        assert followers() - earlier
        raise KeyboardInterrupt

    (path := tmp_path / "tokens.toml").write_text(ENTRY)
    earlier = followers()
    with pytest.raises(KeyboardInterrupt):
        serve(memory, port=0, tokens=path, ready=interrupt)
    assert followers() <= earlier


def test_an_export_is_the_tokens_scope_alone_and_restores(app, memory):
    def restored(token):
        store, data = InMemoryStore(), client_of(app, token).get("/v1/export").content
        backup.restore(lambda: store, io.BytesIO(data))
        return store

    assert restored("for-ana").scopes() == []
    said = memory.scope("ana").conversation("c").extend(chatter(3_000))
    memory.scope("ana").forget(said[0].id)
    assert (restored("for-ana").scopes(), restored("for-reports").scopes()) == (["ana"], ["bob"])
    with Memory.open(store=restored("for-ana"), embedder=None) as copy:
        assert copy.scope("ana").conversation("c").messages() == said[1:]


def test_a_read_only_token_gets_a_context_as_a_dry_run_alone(app, memory):
    memory.scope("bob").conversation("c").extend(chatter(40))
    reports, before = client_of(app, "for-reports"), memory._store().head("bob")
    path, options = "/v1/conversations/c/context", {"budget": 400, "format": "anthropic"}
    refused(reports.post(path, json=options), 403, "dry_run")
    assert "<history" in reports.post(path, json={**options, "dry_run": True}).text
    said = {"messages": chatter(1)}
    refused(reports.post("/v1/conversations/c/context/messages", json=said), 403, "read-only")
    assert memory._store().head("bob") == before
