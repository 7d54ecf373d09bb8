"""What the profile costs in a large scope, in CPU time."""

import argparse
import json
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.quality import datasets
from lossless_memory import Memory

SETS = ("longmemeval", "memora", "beam", "locomo", "prefeval")


def lines(path):
    return [json.loads(line) for line in path.open("rb")]


def timed(title, job):
    started = time.process_time()
    job()
    print(f"| {title} | {(time.process_time() - started) * 1000:,.1f} |")


def cost(messages, size):
    print(f"\n| Profile of {size:,} messages | CPU ms |\n|---|---|")
    said = [{"role": m["role"], "content": m["content"]} for m in islice(cycle(messages), size)]
    with tempfile.TemporaryDirectory() as folder:
        for title in ("The very first call", "The first call of a later process"):
            with Memory.open(Path(folder, "a.duckdb"), embedder=None) as memory:
                chat = memory.conversation("c")
                chat.extend(said)
                said = []
                memory.activity(limit=1)  # Loads the scope, which any call has to do.
                timed(title, partial(memory.profile, budget=2_000))
                for text in () if "very" in title else ("Thanks.", "I'm allergic to kiwis."):
                    chat.append({"role": "user", "content": text})
                    timed(f"After the message {text!r}", partial(memory.profile, budget=2_000))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--messages", type=int, default=20_000)
    args = parser.parse_args()
    paths = (path for name in SETS for path in (args.data / "recall" / name).glob("*.messages.*"))
    messages = [message for path in sorted(paths) for message in lines(path)]
    cost([message for message in messages if len(message["content"]) < 1_500], args.messages)


if __name__ == "__main__":
    main()
