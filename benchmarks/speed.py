"""Time recall, ingest and a cold open, and weigh the process, beside the peers.

    python -m benchmarks.speed [--sizes 1000 10000 100000 1000000] [--systems ours lancedb mem0]

The systems take turns on each question, so that they meet the same load on the machine. A message
is half of one LoCoMo turn and half of another, and its vector a noisy mix of theirs, since
embedding a million takes hours. Only the ingest rate and the cold open run the embedder itself.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import datasets
from benchmarks.embedders import Remembering
from benchmarks.peers import SYSTEMS, Ours, spoken

_BATCH = 20_000
# Past these, loading a peer or building its index takes longer than all the rest of the run.
_LARGEST = {"ours": 10**7, "lancedb": 100_000, "mem0": 10_000}


class Corpus:
    """Makes up messages, and answers for the embedder about the latest of them."""

    def __init__(self, turns: list[dict], embedder: Remembering) -> None:
        self.name, self._embedder, self._turns = embedder.name, embedder, turns
        self._vectors = embedder.embed(list(map(spoken, turns)))
        self._random = np.random.default_rng(0)
        self._latest: dict[str, np.ndarray] = {}

    def messages(self, numbers: range) -> list[dict]:
        first = np.array(numbers) % len(self._turns)
        second = self._random.integers(len(self._turns), size=len(first))
        noise = self._random.standard_normal((len(first), 384), np.float32) * 0.02
        vectors = self._vectors[first] + self._vectors[second] + noise
        made = list(map(self._splice, numbers, first, second))
        self._latest = dict(zip(map(spoken, made), vectors, strict=True))
        return made

    def embed(self, texts: list[str]) -> np.ndarray:
        if all(text in self._latest for text in texts):
            return np.array([self._latest[text] for text in texts])
        return self._embedder.embed(texts)

    def _splice(self, number: int, first: int, second: int) -> dict:
        start, end = (self._turns[n]["content"].split() for n in (first, second))
        text = " ".join(start[: len(start) // 2 + 1] + end[len(end) // 2 :])
        at = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(hours=4 * (number // 30))
        return self._turns[first] | {"id": str(number), "content": text, "at": at.isoformat()}


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure(size: int, names: list[str], corpus: Corpus, questions: list[str]) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(root, name) for name in names if size <= _LARGEST[name]}
        for folder in folders.values():
            folder.mkdir()
        systems = {name: SYSTEMS[name](folder, corpus) for name, folder in folders.items()}
        loading = defaultdict(float)
        for start in range(0, size, _BATCH):
            messages = corpus.messages(range(start, min(size, start + _BATCH)))
            for name, system in systems.items():
                loading[name] += timed(partial(system.add, messages))
        for name, system in systems.items():
            loading[name] += timed(system.ready) + timed(partial(system.search, "Warm up."))
        seconds = defaultdict(list)
        for start in range(0, len(questions), 20):
            for name, system in systems.items():
                turn = questions[start : start + 20]
                seconds[name] += [timed(partial(system.search, question)) for question in turn]
        ours = _ours_alone(systems["ours"], size, corpus, questions) if "ours" in systems else {}
        for name, system in systems.items():
            system.close()
            p50, p99 = np.percentile(seconds[name], [50, 99]) * 1000
            figures = {"p50_ms": p50, "p99_ms": p99, "added_per_s": size / loading[name]}
            figures |= _cold(name, folders[name]) | (ours if name == "ours" else {})
            yield {"system": name, "size": size} | {k: round(v, 3) for k, v in figures.items()}


def _ours_alone(ours: Ours, size: int, corpus: Corpus, questions: list[str]) -> dict:
    """Compare the quick vector path with an exact scan, and recall after an append with warm."""
    quick = [set(ours.search(question)) for question in questions[:50]]
    with patch("lossless_memory.recall.index.vectors._EXACT_ROWS", 10**9):
        kept = [len(ids & set(ours.search(questions[n]))) / 10 for n, ids in enumerate(quick)]
    fresh, warm = [], []
    for n, question in enumerate(questions[:100]):
        ours.add(corpus.messages(range(size + n, size + n + 1)))
        fresh.append(timed(partial(ours.search, question)))
        warm.append(timed(partial(ours.search, questions[n - 50])))
    return {"as_exact": np.mean(kept), "after_append": np.median(fresh) / np.median(warm)}


def _cold(name: str, folder: Path) -> dict:
    command = [sys.executable, "-m", "benchmarks.cold", name, folder]
    runs = [json.loads(subprocess.check_output(command).splitlines()[-1]) for _ in range(3)]
    return {key: float(np.median([run[key] for run in runs])) for key in runs[0]}


def ingest_share(turns: list[dict], embedder: Remembering) -> float:
    """Return the rate of `extend` with the real embedder, as a share of that embedder's own."""
    alone = stored = 0.0
    embedder.real.embed(["Warm up."])
    with tempfile.TemporaryDirectory() as folder:
        ours = Ours(Path(folder), embedder.real)
        ours.add([{"role": "user", "content": "Warm up."}])
        for start in range(0, 2_000, 500):
            part = [turns[n] | {"id": str(n)} for n in range(start, start + 500)]
            alone += timed(partial(embedder.real.embed, list(map(spoken, part))))
            stored += timed(partial(ours.add, part))
        ours.close()
    return alone / stored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**n for n in range(3, 7)])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="an .npz file that keeps embeddings")
    options = parser.parse_args()
    embedder, chats = Remembering(options.vectors), datasets.load(options.data, "locomo")
    turns = [message for chat in chats for message in chat.messages]
    questions = [each["question"] for chat in chats for each in chat.questions][::3]
    embedder.embed([*questions, "Warm up."])
    for size in options.sizes:
        for row in measure(size, options.systems, Corpus(turns, embedder), questions):
            print(json.dumps(row), flush=True)
    print(json.dumps({"ingest_share": round(ingest_share(turns, embedder), 3)}))


if __name__ == "__main__":
    main()
