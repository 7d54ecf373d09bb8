"""Simulate each provider's prompt cache, and price the README's turn against no cache at all.

    python -m benchmarks.quality.prompt_cache [--budget 16000] [--turns 60] [--cache FOLDER]

LoCoMo's two speakers play the user and the assistant. The last turns of each conversation are
replayed after the rest was stored, either as earlier chats or in the same one. No provider is
called, and no entry expires.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.messages.tokens.estimate import estimate_tokens

SHORTEST_ENTRY = 1_024


class Rule(NamedTuple):
    """What a token costs to write and to read, and whether any shared start can be read."""

    write: float
    read: float
    any_prefix: bool


RULES = {
    "An entry at each request's end (Anthropic, OpenAI from 5.6)": Rule(1.25, 0.1, False),
    "Any shared start (earlier OpenAI, Gemini, vLLM)": Rule(1.0, 0.1, True),
}


def price(requests: list[list[dict]], rule: Rule) -> float:
    """Return what a conversation's requests cost, in uncached tokens."""
    entries, spent = set(), 0.0
    for messages in requests:
        written = [json.dumps(message) for message in messages]
        starts = list(accumulate(written, lambda start, message: hash((start, message))))
        sizes = list(accumulate(estimate_tokens(message["content"]) for message in messages))
        known = (size for start, size in zip(starts, sizes, strict=True) if start in entries)
        read = max((size for size in known if size >= SHORTEST_ENTRY), default=0)
        is_kept = sizes[-1] >= SHORTEST_ENTRY
        spent += rule.read * read + (rule.write if is_kept else 1) * (sizes[-1] - read)
        entries.update(starts if rule.any_prefix else starts[-1:])
    return spent


def replay(
    memory: Memory, said: list[dict], earlier: str, options: argparse.Namespace
) -> Iterator[list[dict]]:
    """Yield the requests of the last turns. The messages before go into the chat `earlier`."""
    roles = ("user", "assistant")
    said = [
        {"role": roles[n % 2], "content": message["content"], "at": message["at"]}
        for n, message in enumerate(said[: len(said) // 2 * 2])
    ]
    chat, start = memory.conversation("chat"), len(said) - 2 * options.turns
    memory.conversation(earlier).extend(said[:start])
    for question, reply in zip(said[start::2], said[start + 1 :: 2], strict=True):
        chat.append(question)
        memory.embed_pending()
        system = "You are a helpful assistant."
        yield chat.context(options.budget, query=True, profile=True, system=system).messages
        chat.append(reply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    embedder = Remembering.of_set(options.cache, "prompt_cache")
    for title, earlier in (("A new chat", "earlier"), ("One long chat", "chat")):
        chats = []
        for labelled in datasets.load(options.data, "locomo"):
            with Memory.open("memory://", embedder=embedder) as memory:
                chats.append(list(replay(memory, labelled.messages, earlier, options)))
        uncached = sum(price(requests, Rule(1, 1, False)) for requests in chats)
        turns = sum(map(len, chats))
        print(f"{title}: {turns} requests of {uncached / turns:,.0f} tokens on average")
        for name, rule in RULES.items():
            spent = sum(price(requests, rule) for requests in chats)
            print(f"  {name}: {spent / uncached:.2f} of that, or {spent / turns:,.0f} a turn")
    embedder.save()


if __name__ == "__main__":
    main()
