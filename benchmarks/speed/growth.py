"""Measure, at one size and at ten times that, the costs that must not grow with a store.

python -m benchmarks.speed.growth
"""

import argparse
import base64
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import duckdb
import psutil

from lossless_memory import Memory


def user(content):
    return {"role": "user", "content": content}


def cpu_ms(action):
    started = time.process_time()
    action()
    return (time.process_time() - started) * 1000


def screenshots(folder, scale):
    def screenshot():
        url = f"data:image/png;base64,{base64.b64encode(os.urandom(150_000)).decode()}"
        return user([{"type": "image_url", "image_url": {"url": url}}])

    def megabytes(message):
        before = psutil.Process().io_counters().write_chars
        chat.append(message)
        time.sleep(0.3)  # The checkpoint comes as the lock is given up.
        return (psutil.Process().io_counters().write_chars - before) / 1e6

    with Memory.open(folder / "store.duckdb", embedder=None) as memory:
        chat = memory.conversation("c")
        for _ in range(scale):
            chat.extend([screenshot() for _ in range(50)])
        written = [megabytes(screenshot()) for _ in range(25)]
    mean = sum(written) / len(written)
    return f"after {50 * scale}, one more writes {mean:.1f} MB, and at most {max(written):.1f} MB"


def forget(folder, scale):
    path = folder / "store.duckdb"
    with Memory.open(path, embedder=None) as memory:
        memory.conversation("c").extend(user(f"{n} {'word ' * 150}") for n in range(100))
    with duckdb.connect(config={"threads": 1}) as db:  # Copying that scope in SQL is quicker.
        db.execute(
            f"ATTACH '{path}' AS s (ROW_GROUP_SIZE 4096); INSERT INTO s.journal "
            f"SELECT 'user ' || n, j.* EXCLUDE (scope) FROM range({400 * scale}) t(n), s.journal j "
            "ORDER BY n, seq"
        )
    size = path.stat().st_size / 1e6
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return f"in {size:.0f} MB, {fresh.submit(forget_beside_a_writer, path).result()}"


def forget_beside_a_writer(path):
    with Memory.open(path, embedder=None) as memory, ThreadPoolExecutor(1) as pool:
        said, other = memory.remember("A secret"), memory.scope("other").conversation("c")
        started, waits, peak = time.perf_counter(), [], 0
        forgetting = pool.submit(memory.forget, said.id)
        while not forgetting.done():
            before = time.perf_counter()
            other.append(user("Still here."))
            waits.append(time.perf_counter() - before)
            peak = max(peak, psutil.Process().memory_info().rss)
            time.sleep(0.05)
        forgetting.result()
        return (
            f"it takes {time.perf_counter() - started:.1f} s and {peak / 1e6:.0f} MB, while "
            f"another scope appends {len(waits)} times and waits at most {max(waits):.2f} s"
        )


def keyed(folder, scale):
    with Memory.open("memory://", embedder=None) as memory:
        for n in range(1_000 * scale):
            memory.remember(f"Version {n}", key="state")
        cost = cpu_ms(lambda: [memory.remember(f"More {n}", key="state") for n in range(200)]) / 200
    return f"after {1_000 * scale:,} versions, a write takes {cost:.2f} ms"


def rollovers(folder, scale):
    with Memory.open("memory://", embedder=None) as memory:
        for n in range(100 * scale):
            chat = memory.conversation(f"c{n}", continues=f"c{n - 1}" if n else None)
            chat.extend(user(f"Message {n}.{m}") for m in range(4))
        return f"after {100 * scale:,}, doctor takes {cpu_ms(memory.doctor):.0f} ms"


def main():
    cases = {case.__name__: case for case in (screenshots, forget, keyed, rollovers)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=cases)
    only = parser.parse_args().only
    for name in [only] if only else cases:
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name}: {cases[name](Path(folder), scale)}", flush=True)


if __name__ == "__main__":
    main()
