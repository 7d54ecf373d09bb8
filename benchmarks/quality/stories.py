"""Measure the README's turn on ordinary chat, beside mem0 at equal tokens.

    python -m benchmarks.quality.stories [--budgets 2000 8000] [--systems ours mem0] [--no-embedder]

For each request, a peer gets as many tokens as our context took, fills them with its best hits, and
pays for their text alone. A line of JSON is printed for each system and budget.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.peers import SYSTEMS
from benchmarks.quality import datasets
from benchmarks.quality.datasets import Labelled
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.messages.tokens.budget import within
from lossless_memory.messages.tokens.estimate import estimate_tokens

_RUN, _HELD_SHARE, _LEAST_STATEMENT = 5, 0.6, 8
_PEER_HITS = 300


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def is_held(message: str, shown: str) -> bool:
    """Tell whether most of a message's runs of words are shown, with or without its questions.

    `shown` is words between single spaces, with one at each end too.
    """
    sentences = re.split(r"(?<=[.!?])\s+", message)
    statements = words(" ".join(each for each in sentences if not each.endswith("?")))
    forms = [words(message), *([statements] if len(statements) >= _LEAST_STATEMENT else [])]
    return any(_share_shown(form, shown) >= _HELD_SHARE for form in forms)


def _share_shown(said: list[str], shown: str) -> float:
    starts = range(max(len(said) - _RUN + 1, 1))
    return fmean(f" {' '.join(said[n : n + _RUN])} " in shown for n in starts)


def is_complete(story: Labelled, question: dict, sent: str) -> bool:
    shown = f" {' '.join(words(sent))} "
    evidence = (each["content"] for each in story.messages if each["id"] in question["evidence"])
    return all(is_held(message, shown) for message in evidence)


def our_turn(memory: Memory, question: dict, budget: int, name: str) -> tuple[str, int]:
    """Return the text that the model is sent for a request, and its tokens."""
    chat = memory.conversation(name)
    chat.append({"role": "user", "content": question["question"], "at": question["asked_at"]})
    context = chat.context(budget, query=True, profile=True)
    chat.forget()
    contents = (message["content"] for message in context.messages)
    texts = (c if isinstance(c, str) else "\n".join(part["text"] for part in c) for c in contents)
    return "\n".join(texts), context.tokens


def peer_hits(name: str, story: Labelled, embedder: Remembering) -> list[list[str]]:
    """Return the texts of a peer's hits for each of a story's requests, best first."""
    said = {message["id"]: message["content"] for message in story.messages}
    with tempfile.TemporaryDirectory() as folder:
        system = SYSTEMS[name](Path(folder), embedder)
        system.add(story.messages)
        system.ready()
        found = [system.search(q["question"], q["asked_at"], _PEER_HITS) for q in story.questions]
        system.close()
    return [[said[id] for id in ids] for ids in found]


def trials(story: Labelled, embedder: Remembering, options: argparse.Namespace) -> Iterator[tuple]:
    """Yield a system, a budget, a request, the text that was sent for it, and its tokens."""
    peers = {name: peer_hits(name, story, embedder) for name in options.systems if name != "ours"}
    ours = None if options.no_embedder else embedder
    with Memory.open("memory://", embedder=ours, config=story.config) as memory:
        story.store(memory)
        for n, question in enumerate(story.questions):
            for budget in options.budgets:
                sent, tokens = our_turn(memory, question, budget, f"request-{n}-{budget}")
                yield "ours", budget, question, sent, tokens
                for name, hits in peers.items():
                    kept = within(hits[n], tokens, estimate_tokens)
                    yield name, budget, question, "\n".join(kept), sum(map(estimate_tokens, kept))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="+", default=[2000, 8000])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=["ours", "mem0"])
    parser.add_argument("--no-embedder", action="store_true", help="ours alone goes without")
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    options = parser.parse_args()
    embedder = Remembering.of_set(options.vectors, "stories")
    figures = defaultdict(lambda: defaultdict(list))
    for story in datasets.load(options.data, "stories"):
        for system, budget, question, sent, tokens in trials(story, embedder, options):
            complete, own = is_complete(story, question, sent), figures[system, budget]
            own["tokens"].append(tokens)
            own["complete"].append(complete)
            own[question["kind"]].append(complete)
    embedder.save()
    for (system, budget), own in figures.items():
        head = {"system": system, "budget": budget, "tokens": round(fmean(own.pop("tokens")))}
        print(json.dumps(head | {name: f"{sum(x)} of {len(x)}" for name, x in own.items()}))


if __name__ == "__main__":
    main()
