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

IDLE = (
    *("ok thanks", "good morning!", "haha nice one", "sounds good, talk later", "danke schön"),
    *("have a nice weekend", "lovely weather today", "you're the best", "zxqv plorb", "asdf qwer"),
    *("purple monkey dishwasher", "lorem ipsum dolor sit amet", "What is the capital of Peru?"),
)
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
            yield memory, labelled._replace(questions=labelled.questions[:: options.every])
    embedder.save()


def locomo(options: argparse.Namespace) -> None:
    held, idle, extended = [], [], []
    for memory, labelled in haystacks(options, "locomo"):
        said = {message["id"]: words(message["content"]) for message in labelled.messages}
        for question in labelled.questions:
            text = shown(memory.conversation("chat").context(4_000, query=question["question"]))
            held.append(fmean(said[id] in text for id in set(question["evidence"])))
        idle += (memory.conversation("new").context(8_000, query=query).tokens for query in IDLE)
        extended += replay(labelled.messages[:: options.every], 4_000)
    print(f"LoCoMo's evidence in context(4000, query=...): {fmean(held):.3f}")
    print(
        f"Tokens that small talk and nonsense add to 8,000: {fmean(idle):.0f}, at most {max(idle)}"
    )
    print(f"LoCoMo's contexts that extend the previous one, with a profile: {fmean(extended):.1%}")


def replay(messages: list[dict], budget: int) -> Iterator[bool]:
    """Yield for each message whether its context begins with the whole previous one."""
    with Memory.open("memory://", embedder=None) as memory:
        chat, previous = memory.conversation("chat"), []
        for message in messages:
            chat.append(message)
            if not message.get("tool_calls"):
                sent = chat.context(budget, profile=True).messages
                yield sent[: len(previous)] == previous
                previous = sent


def prefeval(options: argparse.Namespace) -> None:
    """A preference counts if its message is recalled, or if the profile quotes from it."""
    held, tokens = [], []
    for memory, labelled in haystacks(options, "prefeval"):
        ids = {m.external_id: m.id for m in memory.conversation("chat").messages()}
        for question in labelled.questions:
            context = memory.conversation("new").context(
                2_000, query=question["question"], profile=True
            )
            text = shown(context)
            found = {hit.id for hit in context.recalled}
            found.update(entry.id for entry in memory.profile() if words(entry.text) in text)
            held.append(any(ids[id] in found for id in question["evidence"]))
            tokens.append(context.tokens)
    print(f"PrefEval's preferences in context(2000, query=..., profile=True): {fmean(held):.3f}")
    print(f"  in a median of {median(tokens):.0f} tokens")


def airline(options: argparse.Namespace) -> None:
    lines = (options.data / "transcripts" / "openai-airline.jsonl").read_bytes().splitlines()
    kept, tokens, extended = [], [], []
    for messages in (json.loads(line)["messages"] for line in lines[:: options.every]):
        extended += replay(messages, 4_000)
        given = CUSTOMER_ID.search(" ".join(m["content"] for m in messages if m["role"] == "user"))
        with Memory.open("memory://", embedder=None) as memory:
            memory.conversation("chat").extend(messages)
            context = memory.conversation("chat").context(4_000)
        if given and any(item.type == "summary" for item in context.items):
            kept.append(given[0] in json.dumps(context.messages))
            tokens.append(context.tokens)
    print(f"Compacted airline chats that keep the customer's id: {sum(kept)} of {len(kept)}")
    print(f"  in a median of {median(tokens):.0f} of 4,000 tokens")
    print(f"Airline contexts that extend the previous one: {fmean(extended):.1%}")


def main() -> None:
    measures = {measure.__name__: measure for measure in (locomo, prefeval, airline)}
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
