"""Workers that share 1,000 scopes on S3: throughput, latency and requests for each call.

python -m benchmarks.stores.s3     # needs SeaweedFS; see tests/harness/seaweed.py
"""

import argparse
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from lossless_memory import Memory
from tests.harness.forking import forkserver
from tests.harness.seaweed import BUCKET, Seaweed

URL = f"s3://{BUCKET}/benchmark"
TEXT = "The ferry to Porto leaves at nine on Monday, and I would like a seat by the window."


def open_memory(options, staleness=0):
    config = {"store": {"options": options, "staleness": staleness}}
    return Memory.open(URL, embedder=None, config=config)


def append(memory):
    memory.conversation("chat").append({"role": "user", "content": TEXT})


def recall(memory):
    assert memory.recall("ferry")


def timed(options, scopes, call):
    """Return the seconds that `call` took in each scope, in a worker that has seen none of them."""
    seconds = []
    with open_memory(options) as root:
        for scope in scopes:
            started = time.perf_counter()
            call(root.scope(scope))
            seconds.append(time.perf_counter() - started)
    return seconds


def measure(server, title, run):
    before, started = server.requests(), time.perf_counter()
    seconds = run()
    rate = len(seconds) / (time.perf_counter() - started)
    used = {kind: count - before.get(kind, 0) for kind, count in server.requests().items()}
    each = ", ".join(f"{n / len(seconds):.1f} {kind}" for kind, n in sorted(used.items()) if n)
    median = statistics.median(seconds) * 1000
    print(f"| {title} | {rate:.1f} | {median:.1f} | {each or 'none'} |", flush=True)


def together(options, shares, call):
    with ProcessPoolExecutor(len(shares), forkserver()) as pool:
        futures = [pool.submit(timed, options, share, call) for share in shares]
        return [seconds for future in futures for seconds in future.result()]


def repeated(memory, call, times):
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        call(memory)
        seconds.append(time.perf_counter() - started)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scopes", type=int, default=1_000)
    scopes = [f"user-{number}" for number in range(parser.parse_args().scopes)]
    print("| Call | Calls/s | Median ms | Requests per call |\n|---|---|---|---|")
    with Seaweed() as server:

        def workers(title, shares, call=append):
            measure(server, title, lambda: together(server.options, shares, call))

        together(server.options, [[]], append)  # Starts the fork server and stamps the store.
        workers("First append of a scope, 4 workers", [scopes[n::4] for n in range(4)])
        for part, count in enumerate((1, 2, 4)):
            shares = [scopes[part::3][n::count] for n in range(count)]
            workers(f"Append to a scope not in memory, {count} worker(s)", shares)
        workers("Append to one scope, 4 workers", [["shared"] * 10] * 4)
        with open_memory(server.options) as memory:
            measure(server, "Append to a scope in memory", lambda: repeated(memory, append, 200))
            measure(server, "Recall", lambda: repeated(memory, recall, 200))
        workers("Open and recall in a scope of 200 messages", [["default"]], recall)
        with open_memory(server.options, staleness=60) as memory:
            recall(memory)
            measure(server, "Recall with `staleness`", lambda: repeated(memory, recall, 200))


if __name__ == "__main__":
    main()
