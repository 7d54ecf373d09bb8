"""Time the README's `context` against a `recall` plus a `json.dumps` of the result, in CPU time.

    python -m benchmarks.speed.running [running] [large] [--messages 100000] [--vectors FILE]

`running` times turns in the middle of a conversation. `large` times the first turn after a bulk
load into one conversation, and after reopening the store, beside the same at 1,000 messages.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from benchmarks.speed import timing
from benchmarks.speed.corpus import Corpus
from lossless_memory import Context, Conversation, Memory

TURNS, BATCH = 40, 5_000
cpu = partial(timing.timed, cpu=True)


def ask(chat: Conversation, question: str, budget: int = 8_000) -> Context:
    chat.append({"role": "user", "content": question})
    return chat.context(budget, query=True, profile=True)


def running(options: argparse.Namespace) -> None:
    """Embedding costs next to nothing here. A real model's time would flatter the ratio."""
    chats = datasets.load(options.data, "locomo")
    texts = [message["content"] for chat in chats for message in chat.messages]
    said = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    questions = [each["question"] for each in chats[0].questions[:TURNS]]
    embedder = Remembering(options.vectors)
    for budget, size in ((8_000, 600), (128_000, 1_700)):
        with Memory.open("memory://", embedder=embedder) as memory:
            chat, rows = memory.conversation("chat"), []
            chat.extend(said[:size])
            for question, reply in zip(questions, said[size + 1 :: 2], strict=False):
                chat.append({"role": "user", "content": question})
                memory.embed_pending()
                rows.append(time_turn(memory, chat, question, budget))
                chat.append(reply)
        wholes, floors = zip(*rows[1:], strict=True)
        timing.report(
            budget=budget,
            context_ms=median(wholes) * 1e3,
            floor_ms=median(floors) * 1e3,
            median_ratio=median(wholes) / median(floors),
            mean_ratio=sum(wholes) / sum(floors),
        )
    embedder.save()


def time_turn(
    memory: Memory, chat: Conversation, question: str, budget: int
) -> tuple[float, float]:
    started = time.process_time()
    context = chat.context(budget, query=True, profile=True)
    built = time.process_time()
    memory.recall(question)
    json.dumps(context.messages)
    return built - started, time.process_time() - built


def large(options: argparse.Namespace) -> None:
    corpus = Corpus(options.data, options.vectors)
    for size in (1_000, 1_000, options.messages):  # The first round loads the classifiers.
        with tempfile.TemporaryDirectory() as folder:
            url = Path(folder, "store.duckdb")
            with Memory.open(url, embedder=corpus) as memory:
                chat = memory.conversation("chat")
                for start in range(0, size, BATCH):
                    chat.extend(corpus.messages(range(start, min(start + BATCH, size))))
                    memory.embed_pending()
                loaded = cpu(partial(ask, chat, corpus.questions[0]))
                chat.append({"role": "assistant", "content": "I do not know."})
            with Memory.open(url, embedder=corpus) as memory:
                reopened = cpu(partial(ask, memory.conversation("chat"), corpus.questions[1]))
        timing.report(messages=size, after_loading_s=loaded, after_reopening_s=reopened)


def main() -> None:
    measures = {measure.__name__: measure for measure in (running, large)}
    parser = timing.parser(__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures))
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--vectors", type=Path, help="a cache of LoCoMo's vectors")
    options = parser.parse_args()
    for name in options.measures:
        measures[name](options)


if __name__ == "__main__":
    main()
