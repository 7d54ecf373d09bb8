"""What the graph retriever, and 10,000 notes, do to recall's quality and speed.

python benchmarks/graph.py [--data ../shared/data] [--no-embedder]

Every variant answers each question in turn from the same store, so noise hits them alike.
"""

import argparse
import json
import random
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

from lossless_memory import Memory
from lossless_memory_inmemory import InMemoryStore

NOTES = 10_000
WORDS = """amber basalt cobalt dune ember fjord garnet harbour indigo juniper kelp lagoon meadow
nickel orchid pebble quartz reef saffron tundra umber valley willow yarrow zinc""".split()  # noqa: SIM905


def read(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def add_notes(memory):
    """Add notes about other things than the questions, and supersede every second one."""
    rng = random.Random(0)
    for number in range(0, NOTES, 2):
        subject = f"The {rng.choice(WORDS)} {rng.choice(WORDS)} of batch {number}"
        old, new = (memory.remember(f"{subject} is {word}.") for word in rng.sample(WORDS, 2))
        memory.supersede(old.id, new.id)


def ask(memory, question):
    """Return the share of the evidence among the top 10, and the seconds that it took."""
    started = time.perf_counter()
    hits = memory.recall(question["question"])
    seconds = time.perf_counter() - started
    found = {getattr(hit.record, "external_id", None) for hit in hits}
    return len(found & set(question["evidence"])) / len(set(question["evidence"])), seconds


def compare(variants, questions, results):
    """Add to `results`, by variant, each question's kind, score and timings."""
    for memory in variants.values():
        memory.recall("Load the index.")
    for number, question in enumerate(questions):
        # Whichever goes first meets colder caches, so they take turns.
        for name in list(variants)[:: -1 if number % 2 else 1]:
            results[name].append((question["kind"], *ask(variants[name], question)))


def report(title, results):
    print(f"\n| {title} | Questions | {' | '.join(results)} |\n|---|---|{'---|' * len(results)}")
    first = next(iter(results.values()))
    for kind in [*sorted({row[0] for row in first}), "all"]:
        scores = [[row[1] for row in rows if kind in (row[0], "all")] for rows in results.values()]
        print(f"| {kind} | {len(scores[0])} | {' | '.join(f'{mean(s):.3f}' for s in scores)} |")
    for label, average in (("median", median), ("mean", mean)):
        times = [average(row[2] for row in rows) for rows in results.values()]
        cells = (f"{each * 1000:.2f} ms ({each / times[0]:.2f}x)" for each in times)
        print(f"| {label} time | | {' | '.join(cells)} |")


def load(store, path, options):
    with Memory.open(store=store, **options) as memory:
        memory.conversation("c").extend(read(path))
    return read(path.with_name(path.name.replace("messages", "questions")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--no-embedder", action="store_true")
    args = parser.parse_args()
    options = {"embedder": None} if args.no_embedder else {}
    others = ["fts"] if args.no_embedder else ["fts", "vector"]

    noted = InMemoryStore()
    with Memory.open(store=noted, **options) as memory:
        add_notes(memory)
    for name in ("locomo", "beam"):
        paths = sorted((args.data / "recall" / name).glob("*.messages.jsonl"))
        if not paths:
            parser.error(f"{args.data} has no recall/{name} folder of labelled conversations.")
        results = defaultdict(list)
        for path in paths:
            plain, crowded = InMemoryStore(), copy_of(noted)
            questions = load(plain, path, options)
            load(crowded, path, options)
            with (
                Memory.open(store=plain, retrievers=others, **options) as without,
                Memory.open(store=plain, **options) as default,
                Memory.open(store=crowded, **options) as with_notes,
            ):
                variants = {"No graph": without, "Graph": default, "Graph and notes": with_notes}
                compare(variants, questions, results)
        report(f"{name}, evidence recall@10", results)


def copy_of(store, scope="default"):
    copy = InMemoryStore()
    copy.commit(scope, store.read(scope, 0, store.head(scope)), 0)
    for producer in store.producers(scope):
        for segment in store.segments(scope, producer):
            copy.save_segment(scope, segment)
    return copy


if __name__ == "__main__":
    main()
