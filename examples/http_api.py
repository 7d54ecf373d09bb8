"""Serves a memory on loopback, merges two notes and traces the result. It needs "http"."""

import json
from http.client import HTTPConnection
from queue import Queue
from threading import Thread

from lossless_memory import Memory
from lossless_memory.interfaces.http import serve


def ask(method: str, path: str, **body: object) -> dict:
    text = json.dumps(body) if body else None
    server.request(method, f"/v1{path}", text, {"Content-Type": "application/json"})
    return json.load(server.getresponse())


with Memory.open("memory://", embedder=None) as memory:
    urls: Queue[str] = Queue()
    Thread(target=serve, args=[memory], kwargs={"port": 0, "ready": urls.put}, daemon=True).start()
    server = HTTPConnection(urls.get(timeout=60).removeprefix("http://"))

    ids = [ask("POST", "/memories", content=text)["id"] for text in ("Likes tea.", "No coffee.")]
    merged = ask("POST", "/memories/consolidate", source_ids=ids, content="Tea, never coffee.")
    print(ask("GET", "/retrieve?query=coffee")["memories"][0]["content"])
    for source in ask("GET", f"/memories/{merged['id']}/provenance")["sources"]:
        print("  replaces:", source["content"])
