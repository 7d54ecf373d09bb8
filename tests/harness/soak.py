"""Append and recall one message at a time, and watch memory, file handles and disk for leaks.

    python -m tests.harness.soak --backend duckdb --appends 100000

A view grows with its scope by design. So the run moves to a new scope at each sample, under a small
`store.cache_mb`: whatever still grows is a leak.
"""

import argparse
import random
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import psutil

from lossless_memory import Memory

WORDS = [f"{a}{b}{c}" for a in "bdfklmprst" for b in ("an", "el", "or", "um") for c in "adeiknostu"]


def embed(texts):
    """Stand in for a model at little cost, so that vectors are made and saved all the same."""
    vectors = np.zeros((len(texts), 32), dtype=np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for word in text.split():
            vector[zlib.crc32(word.encode()) % 32] += 1
    return vectors


def disk_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def soak(backend, folder, appends, samples):
    """Yield the figures after each of `samples` equal stretches."""
    process, rng, stretch = psutil.Process(), random.Random(0), appends // samples
    config = {"store": {"cache_mb": 8}}
    with Memory.open(f"{backend}://{folder / 'store'}", embedder=embed, config=config) as root:
        for sample in range(1, samples + 1):
            memory, started, missed = root.scope(f"user-{sample}"), time.process_time(), 0
            for number in range(stretch):
                text = f"ticket{number} {' '.join(rng.choices(WORDS, k=20))}"
                chat = memory.conversation(f"chat-{number // 200}")
                said = chat.append({"role": "user", "content": text})
                missed += said.id not in [hit.id for hit in memory.recall(f"ticket{number}", k=3)]
            yield {
                "appends": sample * stretch,
                "missed": missed,
                "rss_mb": process.memory_info().rss // 2**20,
                "handles": process.num_fds(),
                "threads": process.num_threads(),
                "disk_per_append": disk_bytes(folder) // (sample * stretch),
                "cpu_ms": round((time.process_time() - started) / stretch * 1000, 1),
            }


def leaks(figures):
    """Name what is clearly higher in the last third of a run than in its middle third."""
    third = len(figures) // 3
    middle, last = figures[third : 2 * third], figures[-third:]
    return [
        name
        for name, slack in {"rss_mb": 0, "handles": 2, "threads": 4, "disk_per_append": 0}.items()
        if min(row[name] for row in last) > 1.1 * max(row[name] for row in middle) + slack
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", choices=["duckdb", "lancedb"], default="duckdb")
    parser.add_argument("--appends", type=int, default=100_000)
    arguments = parser.parse_args()
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        for row in soak(arguments.backend, Path(folder), arguments.appends, samples=20):
            figures.append(row)
            print(*(f"{name}={value}" for name, value in row.items()), flush=True)
    if any(row["missed"] for row in figures):
        raise SystemExit("Some messages were not recalled straight after their append.")
    if found := leaks(figures):
        raise SystemExit(f"Still growing: {', '.join(found)}.")
    print("No leak of memory, handles, threads or disk.")


if __name__ == "__main__":
    main()
