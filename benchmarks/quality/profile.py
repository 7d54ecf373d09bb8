"""The precision of the profile's statements, and what a profile costs in a large scope.

profile_labels.json is model-labelled. It says, by a statement's checksum, whether it is the user's
own, still holds after its conversation and is clear without it. `--unlabelled` prints the sampled
statements that lack a label, as after a change to the rules.
"""

import argparse
import json
import tempfile
import time
import zlib
from itertools import cycle, islice
from pathlib import Path

from benchmarks.quality import datasets
from lossless_memory import Memory, Message
from lossless_memory.facts.statements.own_words import statements_in

SAMPLE = 150
SETS = ("longmemeval", "memora", "beam", "locomo", "prefeval")


def lines(path):
    return [json.loads(line) for line in path.open("rb")]


def checksum(text):
    return f"{zlib.crc32(text.encode()):08x}"


def precision(messages, show_unlabelled):
    labels = json.loads(Path(__file__).with_name("profile_labels.json").read_bytes())
    records = (Message(conversation="c", raw=raw) for raw in messages)
    found = {statement.text for record in records for statement in statements_in(record)}
    sample = {checksum(text): text for text in sorted(found, key=checksum)[:SAMPLE]}
    known = [key in labels["right"] for key in sample if key in labels["right"] + labels["wrong"]]
    print(f"{len(found)} statements in {len(messages):,} messages.")
    print(f"Right: {sum(known)} of the {len(known)} that are sampled and labelled.")
    for key, text in sample.items():
        if show_unlabelled and key not in labels["right"] + labels["wrong"]:
            print(key, text)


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
                timed(title, memory.profile)
                for text in () if "very" in title else ("Thanks.", "I'm allergic to kiwis."):
                    chat.append({"role": "user", "content": text})
                    timed(f"After the message {text!r}", memory.profile)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--messages", type=int, default=20_000, help="0 skips the timing")
    parser.add_argument("--unlabelled", action="store_true")
    args = parser.parse_args()
    paths = (path for name in SETS for path in (args.data / "recall" / name).glob("*.messages.*"))
    messages = [message for path in sorted(paths) for message in lines(path)]
    runs = lines(args.data / "transcripts/openai-airline.jsonl")
    precision([*messages, *(m for run in runs for m in run["messages"])], args.unlabelled)
    if args.messages:
        cost([message for message in messages if len(message["content"]) < 1_500], args.messages)


if __name__ == "__main__":
    main()
