"""Time a `sync` of one new message onto a long history, beside `json.dumps` of that history.

python -m benchmarks.speed.sync [--messages 20000]
"""

import argparse
import json
import statistics
import tempfile
import time

from lossless_memory import Memory


def message(n: int) -> dict[str, str]:
    text = f"Turn {n}: order {1000 + n} ships from depot {n % 7}, and we agreed to check it again."
    return {"role": "assistant" if n % 2 else "user", "content": text}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20_000)
    size = parser.parse_args().messages
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory.open(f"{folder}/a", embedder=None) as memory,
    ):
        chat, history = memory.conversation("chat"), list(map(message, range(size)))
        chat.sync(history)
        syncs, dumps = [], []
        for n in range(size, size + 15):
            started = time.process_time()
            text = json.dumps([*history, message(n)])
            dumps.append(time.process_time() - started)
            history = json.loads(text)  # New objects, as a host that reloads its history has.
            started = time.process_time()
            (_,) = chat.sync(history)
            syncs.append(time.process_time() - started)
    sync, dump = statistics.median(syncs), statistics.median(dumps)
    print(json.dumps({"sync_ms": round(sync * 1000, 1), "times_dumps": round(sync / dump, 2)}))


if __name__ == "__main__":
    main()
