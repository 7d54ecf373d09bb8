"""Measure evidence recall on the labelled conversations, beside the peers.

    python -m benchmarks.quality.recall [--trials ours lancedb mem0 ...] [--sets locomo beam]

Each haystack has a store of its own. A line of JSON is printed for each trial and set.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial
from pathlib import Path

from benchmarks.peers import SYSTEMS, LanceFullText, spoken
from benchmarks.quality import datasets
from benchmarks.quality.datasets import Labelled
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory, Row
from lossless_memory.journal.scope_cache import open_store

Shares = Iterator[dict[str, float]]
"""What a trial gives for each question: its figures by name."""

_NOTES = 10_000
_KINDS = ("multi-hop", "multi-session", "single-session-preference")


def recall_at(chat: Labelled, question: dict, ids: list[str | None]) -> dict[str, float]:
    evidence = set(question["evidence"])
    shares = {
        f"@{k}": len(evidence & set(ids[:k])) / datasets.needed(chat.name, len(evidence), k)
        for k in (3, 5, 10)
    }
    if (kind := question["kind"]) in _KINDS or chat.name.startswith(("temporal", "madial")):
        shares[f"{kind.partition(':')[0]}@10"] = shares["@10"]
    return shares | currency(question, ids[:10])


def currency(question: dict, ids: list[str | None]) -> dict[str, float]:
    """Say whether what holds now came before what it replaced."""
    evidence, stale = question["evidence"], question.get("stale")
    first = next((id for id in ids if id in evidence or id in (stale or ())), None)
    if stale:
        shown = len(set(stale) & set(ids)) / min(len(stale), 10)
        return {"stale@10": shown, "stale_first": first in stale}
    chats = [
        int(id[1:].partition(":")[0]) for id in evidence if question["kind"] == "knowledge-update"
    ]
    if len(set(chats)) < 2:
        return {}
    return {"latest_first": bool(first and first.startswith(f"s{max(chats)}:"))}


def ask(memory: Memory, chat: Labelled, question: dict, **options: object) -> dict[str, float]:
    hits = memory.recall(question["question"], as_of=question.get("asked_at"), **options)
    assert not hits.errors, hits.errors
    return recall_at(chat, question, [getattr(hit.record, "external_id", None) for hit in hits])


def with_context(messages: list[dict], key: str) -> list[dict]:
    """Give a peer what our ranker also sees: under `key`, the date and the previous turn too."""
    return [
        {
            "id": message["id"],
            "role": message["role"],
            "at": message["at"],
            "content": spoken(message),
        }
        | {key: f"{datetime.fromisoformat(message['at']):%d %B %Y}\n{before}\n{spoken(message)}"}
        for before, message in zip(["", *map(spoken, messages)], messages, strict=False)
    ]


def peer(make: type, key: str | None, chat: Labelled, embedder: Remembering, _: Path) -> Shares:
    with tempfile.TemporaryDirectory() as folder:
        system = make(Path(folder), embedder)
        system.add(with_context(chat.messages, key) if key else chat.messages)
        system.ready()
        for each in chat.questions:
            yield recall_at(chat, each, system.search(each["question"], each.get("asked_at")))
        system.close()


def configured(settings: dict, chat: Labelled, embedder: Remembering, _: Path) -> Shares:
    with tempfile.TemporaryDirectory() as folder:
        options = {"url": "memory://", "embedder": embedder, "config": chat.config} | settings
        with Memory.open(options.pop("url").format(folder), **options) as memory:
            chat.store(memory)
            yield from (ask(memory, chat, each) for each in chat.questions)


def deep(chat: Labelled, embedder: Remembering, _: Path) -> Shares:
    """Every tenth question is timed, with nothing remembered about its tokens."""
    with Memory.open("memory://", embedder=embedder, config=chat.config) as memory:
        chat.store(memory)
        for n, question in enumerate(chat.questions):
            kept, embedder.tokens = embedder.tokens, embedder.tokens if n % 10 else {}
            started = time.perf_counter()
            figures = ask(memory, chat, question, deep=True)
            yield figures | ({} if n % 10 else {"ms": (time.perf_counter() - started) * 1000})
            embedder.tokens |= kept


def in_context(chat: Labelled, embedder: Remembering, _: Path) -> Shares:
    """How much of the evidence `context(4000, query=)` holds, and recall beside its summaries."""
    said = {message["id"]: " ".join(message["content"].split()) for message in chat.messages}
    with Memory.open("memory://", embedder=embedder) as memory:
        conversation = memory.conversation("chat")
        conversation.extend(chat.messages)
        memory.embed_pending()
        for question in chat.questions:
            context = conversation.context(4000, query=question["question"])
            assert context.tokens <= 4000
            shown = " ".join(" ".join(each["content"] for each in context.messages).split())
            held = statistics.fmean(said[id] in shown for id in set(question["evidence"]))
            yield ask(memory, chat, question) | {"word_for_word": held}


def among_notes(chat: Labelled, embedder: Remembering, data: Path) -> Shares:
    store = open_store("memory://")
    store.commit("default", _notes(data, chat.name.startswith("beam")), 0)
    with Memory.open(store=store, embedder=embedder) as memory:
        assert memory.doctor(repair=True).ok
        memory.conversation("chat").extend(chat.messages)
        memory.embed_pending()
        yield from (ask(memory, chat, each) for each in chat.questions)


@cache
def _notes(data: Path, for_beam: bool) -> list[Row]:
    """Return the rows of notes, half of them superseded, from the other set's sentences."""
    chats = datasets.load(data, "locomo" if for_beam else "beam")
    text = "\n".join(message["content"] for chat in chats for message in chat.messages)
    sentences = sorted(set(re.findall(r"[A-Z][\w ,']{20,100}[.!]", text)))
    store, chance = open_store("memory://"), random.Random(0)
    with Memory.open(store=store, embedder=None) as memory:
        texts = chance.choices(sentences, k=_NOTES)
        notes = [memory.remember(f"{text} ({n})") for n, text in enumerate(texts)]
        for old, new in zip(notes[::2], notes[1::2], strict=True):
            memory.supersede(old.id, new.id)
    return list(store.read("default", 0, store.head("default")))


TRIALS: dict[str, Callable[[Labelled, Remembering, Path], Shares]] = {
    "ours": partial(configured, {}),
    "lancedb": partial(peer, SYSTEMS["lancedb"], None),
    "lancedb-context": partial(peer, SYSTEMS["lancedb"], "words"),
    "lancedb-context-embedded": partial(peer, SYSTEMS["lancedb"], "content"),
    "lancedb-fts-context": partial(peer, LanceFullText, "words"),
    "mem0": partial(peer, SYSTEMS["mem0"], None),
    "mem0-context": partial(peer, SYSTEMS["mem0"], "content"),
    "no-embedder": partial(configured, {"embedder": None}),
    "with-graph": partial(configured, {"retrievers": ["fts", "vector", "graph"]}),
    "lancedb-indexes": partial(
        configured, {"url": "lancedb://{}/store", "retrievers": ["lancedb_fts", "lancedb_vector"]}
    ),
    "context": in_context,
    "notes": among_notes,
    "deep": deep,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--sets", nargs="+", default=datasets.SETS)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    options = parser.parse_args()
    for trial in options.trials:
        for name in options.sets:
            embedder, columns = Remembering.of_set(options.vectors, name), defaultdict(list)
            for chat in datasets.load(options.data, name):
                for figures in TRIALS[trial](chat, embedder, options.data):
                    for figure, value in figures.items():
                        columns[figure].append(value)
            means = {figure: round(statistics.fmean(each), 3) for figure, each in columns.items()}
            head = {"trial": trial, "set": name, "questions": len(columns["@10"])}
            print(json.dumps(head | means), flush=True)
            embedder.save()


if __name__ == "__main__":
    main()
