"""Measure what a context holds: the evidence, the user's preferences, identifiers, and noise.

    python -m benchmarks.quality.relevance [SET ...] [--cache FOLDER] [--every N]

It uses the default embedder and no LLM. `--cache` keeps the vectors from one run to the next.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Context, Memory

IDLE = {
    "Small talk": (
        *("ok thanks", "good morning!", "haha nice one", "sounds good, talk later"),
        *("danke schön", "have a nice weekend", "lovely weather today", "you're the best"),
    ),
    "Nonsense, or a question on nothing stored,": (
        *("zxqv plorb", "asdf qwer", "purple monkey dishwasher", "lorem ipsum dolor sit amet"),
        "What is the capital of Peru?",
    ),
}
CUSTOMER_ID = re.compile(r"\b[a-z]+_[a-z]+_\d{4}\b")


def words(text: str) -> str:
    return " ".join(text.split())


def shown(context: Context) -> str:
    return words(" ".join(message["content"] or "" for message in context.messages))


def haystacks(options: argparse.Namespace, name: str) -> Iterator[tuple[Memory, datasets.Labelled]]:
    embedder = Remembering(options.cache and options.cache / f"{name}.npz")
    for labelled in datasets.load(options.data, name):
        with Memory.open("memory://", embedder=embedder) as memory:
            memory.conversation("chat").extend(labelled.messages)
            memory.embed_pending()
            yield memory, labelled._replace(questions=labelled.questions[:: options.every])
    embedder.save()


def locomo(options: argparse.Namespace) -> None:
    held, idle = [], {kind: [] for kind in IDLE}
    for memory, labelled in haystacks(options, "locomo"):
        said = {message["id"]: words(message["content"]) for message in labelled.messages}
        for question in labelled.questions:
            text = shown(memory.conversation("chat").context(4_000, query=question["question"]))
            held.append(fmean(said[id] in text for id in set(question["evidence"])))
        for kind, queries in IDLE.items():
            idle[kind] += (
                memory.conversation("new").context(8_000, query=q).tokens for q in queries
            )
    print(f"LoCoMo's evidence in context(4000, query=...): {fmean(held):.3f} of {len(held)}")
    for kind, added in idle.items():
        print(f"{kind} adds {fmean(added):.0f} tokens, and at most {max(added)}, of {len(added)}")


def longmemeval(options: argparse.Namespace) -> None:
    held, tokens = zip(*turns(options, "longmemeval", 8_000), strict=True)
    print(f"LongMemEval's evidence in the README's turn: {fmean(held):.3f} of {len(held)}")
    print(f"  in a mean of {fmean(tokens):.0f} tokens")


def prefeval(options: argparse.Namespace) -> None:
    held, tokens = zip(*turns(options, "prefeval", 2_000), strict=True)
    print(f"PrefEval's preferences in that turn at 2,000: {fmean(map(bool, held)):.3f}")
    print(f"  of {len(held)}, in a mean of {fmean(tokens):.0f} tokens")


def turns(options: argparse.Namespace, name: str, budget: int) -> Iterator[tuple[float, int]]:
    """Yield the share of each question's evidence that is quoted from, and the context's size."""
    for memory, labelled in haystacks(options, name):
        ids = {m.external_id: m.id for m in memory.conversation("chat").messages()}
        for question in labelled.questions:
            asked = {"query": question["question"], "recall": {"as_of": question.get("asked_at")}}
            context = memory.conversation("new").context(budget, profile=True, **asked)
            quoted = {each.id for each in (*context.recalled, *context.profile)}
            yield fmean(ids[id] in quoted for id in set(question["evidence"])), context.tokens


def airline(options: argparse.Namespace) -> None:
    lines = (options.data / "transcripts" / "openai-airline.jsonl").read_bytes().splitlines()
    kept, tokens = [], []
    for messages in (json.loads(line)["messages"] for line in lines[:: options.every]):
        given = CUSTOMER_ID.search(" ".join(m["content"] for m in messages if m["role"] == "user"))
        with Memory.open("memory://", embedder=None) as memory:
            memory.conversation("chat").extend(messages)
            context = memory.conversation("chat").context(4_000)
        if given and any(item.type == "summary" for item in context.items):
            kept.append(given[0] in json.dumps(context.messages))
            tokens.append(context.tokens)
    print(f"Compacted airline chats that keep the customer's id: {sum(kept)} of {len(kept)}")
    print(f"  in a median of {median(tokens):.0f} of 4,000 tokens")


def main() -> None:
    measures = {measure.__name__: measure for measure in (locomo, longmemeval, prefeval, airline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(measures))
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use only each Nth question or chat")
    options = parser.parse_args()
    for name in options.sets:
        measures[name](options)


if __name__ == "__main__":
    main()
