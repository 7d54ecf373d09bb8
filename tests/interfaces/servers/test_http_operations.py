"""What an operator meets: outages, the log and several workers."""

import logging
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from lossless_memory import Memory, StoreError
from lossless_memory.interfaces.http import create_app, readiness, routes
from lossless_memory.journal import backup
from tests.interfaces.servers.test_http import contents, refused, running
from tests.interfaces.servers.test_http_scopes import ENTRY, eventually
from tests.support import user


@pytest.mark.slow
def test_an_outage_is_a_503_that_names_no_database_and_then_heals(postgres):
    # A call in Python would wait an hour for the server. The client gives up after a minute.
    config, said = {"store": {"timeout": 3_600}}, {"messages": [user("Said once.")]}
    path = "/v1/conversations/c/messages"
    with (
        Memory.open(postgres.url("outage"), embedder=None, config=config) as memory,
        running(create_app(memory)) as client,
    ):
        assert client.get("/ready").is_success
        postgres.stop()
        try:
            with ThreadPoolExecutor(80) as pool:  # At a second each, the last would time out.
                answers = list(pool.map(lambda _: client.post(path, json=said), range(80)))
            answers.append(client.get("/ready"))
            assert client.get("/health").is_success
        finally:
            postgres.start()
        for answer in answers:
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
            assert not re.search(f"127.0|{postgres.port}|postgres|outage", answer.text)
        eventually(lambda: client.get("/ready").is_success)
        assert client.post(path, json=said).status_code == 201
        assert len(memory.conversation("c").messages()) == 1


def test_a_store_that_hangs_holds_up_neither_ready_nor_later_requests(memory, monkeypatch):
    thawed, head = threading.Event(), memory._store().head
    monkeypatch.setattr(memory._store(), "head", lambda scope: thawed.wait() and head(scope))
    monkeypatch.setattr(readiness, "_ANSWER_SECONDS", 0.05)
    with running(create_app(memory)) as client:
        try:
            refused(client.get("/ready"), 503, "not available")
            refused(client.post("/v1/memories", json={"content": "Refused."}), 503, "Try again")
        finally:
            thawed.set()
        eventually(lambda: client.get("/ready").is_success)
        assert contents(client.get("/v1/memories")) == []


def test_a_retrievers_error_does_not_say_where_the_store_is():
    class Broken:
        name = "broken"

        def retrieve(self, query):
            raise StoreError("Cannot connect to postgresql://db.test/memory.")

    with Memory.open("memory://", embedder=None, retrievers=["fts", Broken()]) as memory:
        memory.remember("Likes tea.")
        with running(create_app(memory)) as client:
            found = client.get("/v1/retrieve?query=tea")
            options = {"budget": 500, "query": "tea"}
            context = client.post("/v1/conversations/c/context", json=options)
    for answer in (found, context):
        assert "log" in answer.json()["errors"]["broken"]
        assert "db.test" not in answer.text


@pytest.mark.parametrize("asked", [True, False])
def test_the_access_log_has_a_line_a_request_and_none_of_its_words(memory, caplog, asked):
    caplog.set_level(logging.INFO, "lossless_memory.http")
    with running(create_app(memory, token="s3cret", access_log=asked)) as client:
        client.get("/scopes/hunter2/v1/retrieve?query=hunter2")
        client.headers["Authorization"] = "Bearer s3cret"
        client.post("/v1/conversations/hunter2/messages", json={"messages": [user("hunter2")]})
    lines = [re.sub(r" [\d.]+ ms", "", line) for line in caplog.messages]
    expected = ["GET /scopes/*/v1/retrieve 401", "POST /v1/conversations/*/messages 201"]
    assert lines == (expected if asked else [])


@pytest.mark.slow
def test_workers_share_a_port_are_replaced_and_stop_together(program, postgres, tmp_path):
    (tokens := tmp_path / "tokens.toml").write_text(ENTRY)
    command = [program, "serve", "--url", postgres.url("workers"), "--tokens", tokens]
    command += ["--port", "0", "--workers", "2", "--access-log"]

    def workers():
        children = psutil.Process(server.pid).children()
        alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in alive if "spawn_main" in " ".join(child.cmdline())]

    def call(method, **request):
        headers = {"Authorization": "Bearer s3cret"}
        with httpx.Client(headers=headers, trust_env=False, verify=False, timeout=120) as client:
            return client.request(method, f"{url}/v1/memories", **request)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda n: call("POST", json={"content": f"Note {n}."}), range(12)))
            killed, kept = workers()
            killed.kill()
            eventually(lambda: len(workers()) == 2 and killed not in workers())
            assert len(contents(call("GET"))) == 12
            last = workers()
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
            assert kept in last
            assert not any(worker.is_running() for worker in last)
        finally:
            with suppress(ProcessLookupError):
                server.kill()
        lines = server.stderr.read().splitlines()
    assert all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ (INFO|ERROR) ", line) for line in lines)
    assert sum("POST /v1/memories 201" in line for line in lines) == 12
    assert sum("is replaced" in line for line in lines) == 1


def test_an_export_is_sent_as_it_is_read_and_a_late_failure_cuts_it_off(memory, monkeypatch):
    memory.conversation("c").extend(user(f"Line {n}.") for n in range(6))
    store, received = memory._store(), threading.Event()
    pages, read = iter(range(99)), store.read

    def failing(*page):  # The rows are read twice: for tombstones, and then to be sent.
        if next(pages) == 3:
            assert received.wait(30)
            raise StoreError("The disk is gone.")
        return read(*page)

    def download(lines):
        with client.stream("GET", "/v1/export") as response:
            for line in response.iter_lines():
                lines.append(line)
                received.set()

    monkeypatch.setattr(backup, "_PAGE", (store.head("default") + 1) // 2)
    monkeypatch.setattr(routes, "_CHUNK_BYTES", 300)
    monkeypatch.setattr(store, "read", failing)
    with running(create_app(memory)) as client:
        with pytest.raises(httpx.RemoteProtocolError):
            download(lines := [])
        assert "Line 0." in "".join(lines)
        pages = iter([3])
        refused(client.get("/v1/export"), 503, "not available")
