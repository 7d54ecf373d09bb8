"""Replay a long conversation turn by turn, and time `append` plus `context` early and late.

    python -m benchmarks.speed.context [--messages 50000] [--budget 4000] [--backend duckdb]

The late turns alternate with those of a second, short conversation in a store of its own, so that
both figures meet the same load on the machine.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.quality import datasets
from lossless_memory import Memory

EARLY, SAMPLE = 500, 300


class Replay:
    """One conversation, with what each of its turns cost."""

    def __init__(self, memory: Memory, turns: Iterator[dict], budget: int) -> None:
        self.chat, self.turns, self.budget = memory.conversation("replay"), turns, budget
        self.previous: list[dict] = []
        self.seconds: list[float] = []
        self.extended = 0

    def play(self, count: int) -> None:
        for message in islice(self.turns, count):
            started = time.perf_counter()
            self.chat.append(message)
            context = self.chat.context(self.budget)
            elapsed = time.perf_counter() - started
            assert context.tokens <= self.budget
            self.extended += context.messages[: len(self.previous)] == self.previous
            self.previous = context.messages
            if not context.attempted:  # Otherwise this turn compacted.
                self.seconds.append(elapsed)

    def median_ms(self) -> float:
        return statistics.median(self.seconds[-SAMPLE:]) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=50_000)
    parser.add_argument("--budget", type=int, default=4_000)
    parser.add_argument("--backend", choices=["duckdb", "lancedb", "memory"], default="duckdb")
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    options = parser.parse_args()
    said = [
        {key: value for key, value in message.items() if key != "id"}
        for conversation in datasets.load(options.data, "locomo")
        for message in conversation.messages
    ]

    def opened(path: Path) -> Memory:
        url = "memory://" if options.backend == "memory" else f"{options.backend}://{path}"
        return Memory.open(url, embedder=None)

    with (
        tempfile.TemporaryDirectory() as folder,
        opened(Path(folder, "short")) as small,
        opened(Path(folder, "long")) as large,
    ):
        short, long = (Replay(memory, cycle(said), options.budget) for memory in (small, large))
        short.play(EARLY - SAMPLE // 2)
        long.play(options.messages - SAMPLE)
        for _ in range(SAMPLE):
            short.play(1)
            long.play(1)
        status = large.status()
    early, late = short.median_ms(), long.median_ms()
    print(f"append + context({options.budget}) on {options.backend}, median between compactions")
    print(f"  at {EARLY:,} messages: {early:.2f} ms")
    print(f"  at {options.messages:,} messages: {late:.2f} ms ({late / early:.2f}x)")
    print(
        f"contexts that begin with the whole previous one: {long.extended / options.messages:.1%}"
    )
    print(f"summaries: {status.summaries:,}, in {status.depth} levels")


if __name__ == "__main__":
    main()
