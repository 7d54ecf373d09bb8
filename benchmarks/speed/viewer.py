"""Time each page of the viewer beside the library calls behind it, in one long conversation.

python -m benchmarks.speed.viewer [--messages 100000]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

from starlette.testclient import TestClient

from benchmarks.speed.sync import message
from lossless_memory import Memory
from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.viewer.app import build
from lossless_memory.interfaces.viewer.pages import PAGES
from lossless_memory.interfaces.viewer.visit import Visit

VISITS = {
    "/": {},
    "/conversation": {"id": "chat", "page": "7"},
    "/context": {"conversation": "chat", "q": "Where does order 4711 ship from?", "profile": "1"},
    "/search": {"q": "Where does order 4711 ship from?"},
    "/notes": {},
}


def milliseconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    job()
    return (time.process_time() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    size = parser.parse_args().messages
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory.open(f"{folder}/a", embedder=None) as memory,
    ):
        memory.conversation("chat").extend(map(message, range(size)))
        memory.conversation("chat").context(4_000)
        for n in range(100):
            memory.remember(f"Depot {n} closes at {n % 24}:00.")
        app = build(memory, "default", Policy.of(None, (), (), 2**20, read_only=True))
        with TestClient(app, base_url="http://127.0.0.1") as client:
            for path, fields in VISITS.items():
                client.get(path, params=fields).raise_for_status()
                jobs = {
                    "page_ms": partial(client.get, path, params=fields),
                    "calls_ms": partial(PAGES[path], Visit(memory, "default", path, fields)),
                }
                runs = [[milliseconds(job) for job in jobs.values()] for _ in range(7)]
                medians = [round(statistics.median(each), 1) for each in zip(*runs, strict=True)]
                print(json.dumps({"page": path, **dict(zip(jobs, medians, strict=True))}))


if __name__ == "__main__":
    main()
