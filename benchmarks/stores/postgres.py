"""Workers that share 10,000 scopes on PostgreSQL, beside a bare INSERT and beside LanceDB.

python -m benchmarks.stores.postgres     # needs PostgreSQL; see tests/harness/postgres_server.py

The contestants take turns, so a busy machine slows them alike. Nothing is embedded.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import psutil
import psycopg

from lossless_memory import Memory
from lossless_memory.journal.scope_cache import open_store
from tests.harness.forking import forkserver
from tests.harness.postgres_server import Postgres

TEXT = "The ferry to Porto leaves at nine on Monday, and I would like a seat by the window."
MESSAGES = 20  # In each scope at the start.
ACTIVE = 25  # How many scopes each worker keeps writing to.
TURNS = 5


def append(memory):
    memory.conversation("chat").append({"role": "user", "content": TEXT})


def recall(memory):
    assert memory.recall("ferry")


def fill(url, scopes, messages=MESSAGES):
    """Give each scope the same conversation. Copying rows is quicker than appending them."""
    with closing(open_store("memory://")) as model, closing(open_store(url)) as store:
        with Memory.open(store=model, embedder=None) as memory:
            for _ in range(messages):
                append(memory)
        rows = model.read("default", 0, messages)
        for scope in scopes:
            store.commit(scope, rows, 0)


def timed(call, scopes):
    """Return when each call began and ended, on a clock that all processes share."""
    spans = []
    for scope in scopes:
        began = time.monotonic()
        call(scope)
        spans.append((began, time.monotonic()))
    return spans


def library(start, scopes, url, call, loaded):
    with Memory.open(url, embedder=None) as root:
        for scope in {*scopes} if loaded else ["user-0"]:
            recall(root.scope(scope))
        start.wait()
        return timed(lambda scope: call(root.scope(scope)), scopes)


def bare(start, scopes, address):
    with psycopg.connect(address, autocommit=True) as db:
        insert = "INSERT INTO bare (scope, payload) VALUES (%s, %s)"
        start.wait()
        return timed(lambda scope: db.execute(insert, [scope, TEXT]), scopes)


def resident(url, scopes, cache_mb):
    """Return how many megabytes a worker has grown by after each quarter of the scopes."""
    with Memory.open(url, embedder=None, config={"store": {"cache_mb": cache_mb}}) as root:
        recall(root.scope(scopes[0]))
        process, grown = psutil.Process(), []
        before = process.memory_info().rss
        for quarter in range(4):
            for scope in scopes[quarter::4]:
                recall(root.scope(scope))
            grown.append(round((process.memory_info().rss - before) / 2**20))
        return grown


def compare(pool, manager, workers, contestants):
    """Print each contestant's rate and median, over turns in which all workers start together."""
    seconds, elapsed = defaultdict(list), defaultdict(float)
    for _ in range(TURNS):
        for title, (job, choose, *arguments) in contestants.items():
            start = manager.Barrier(workers)
            futures = [pool.submit(job, start, choose(n), *arguments) for n in range(workers)]
            spans = [span for future in futures for span in future.result()]
            seconds[title] += [ended - began for began, ended in spans]
            elapsed[title] += max(ended for _, ended in spans) - min(began for began, _ in spans)
    for title, taken in seconds.items():
        rate, median = len(taken) / elapsed[title], statistics.median(taken) * 1000
        print(f"| {title} | {workers} | {rate:,.0f} | {median:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scopes", type=int, default=10_000)
    parser.add_argument("--cache-mb", type=int, default=32)
    arguments = parser.parse_args()
    scopes = [f"user-{number}" for number in range(arguments.scopes)]

    def active(worker, each=8):
        return scopes[worker * ACTIVE :][:ACTIVE] * each

    def idle(worker):
        return random.sample(scopes[4 * ACTIVE + worker :: 4], 2 * ACTIVE)

    with (
        Postgres() as server,
        tempfile.TemporaryDirectory() as folder,
        forkserver().Manager() as manager,
        ProcessPoolExecutor(4, forkserver()) as pool,
    ):
        url, lance = server.url(), f"lancedb://{folder}/store"
        fill(url, scopes)
        pool.submit(fill, lance, scopes[: 4 * ACTIVE]).result()
        with server.connect() as db:
            db.execute("CREATE TABLE bare (id bigserial PRIMARY KEY, scope text, payload text)")
            db.execute("ANALYZE")
        contestants = {
            "A bare durable INSERT": (bare, active, url.partition("?")[0]),
            "Append to a loaded scope": (library, active, url, append, True),
            "The same on LanceDB": (library, lambda n: active(n, 1), lance, append, True),
            "Append to a scope that is not loaded": (library, idle, url, append, False),
            "Recall in a loaded scope": (library, active, url, recall, True),
            "Load a scope and recall": (library, idle, url, recall, False),
        }
        print("| Call | Workers | Calls/s | Median ms |\n|---|---|---|---|")
        for workers in (1, 2, 4):
            compare(pool, manager, workers, contestants)
        with ProcessPoolExecutor(1, forkserver()) as fresh:
            grown = fresh.submit(resident, url, scopes, arguments.cache_mb).result()
        print(f"\nWith cache_mb={arguments.cache_mb}, MB gained after each quarter: {grown}")


if __name__ == "__main__":
    main()
