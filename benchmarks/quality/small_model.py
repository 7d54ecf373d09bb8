"""Put a real small model through compaction, dream, synthesize and export.

It serves the model on loopback with llama-cpp-python, or uses the server at --base-url. So small
a model writes poorly: the run shows what the library does with that, and fails if any original,
link or file is the worse for it.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import tenacity

from benchmarks.quality import datasets
from lossless_memory import Memory, ModelError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.journal import ModelCall
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.synthesis.citations import cited

BUDGET = 4_000
MODEL = "SmolLM2-135M-Instruct"
SERVER = "-m llama_cpp.server --host 127.0.0.1 --n_ctx 4096 --n_threads 1 --n_threads_batch 1"


@contextmanager
def served(python, gguf, log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = ["--model", gguf, "--model_alias", MODEL, "--port", str(port), "--seed", "0"]
    with subprocess.Popen([python, *SERVER.split(), *settings], stdout=log, stderr=log) as server:
        try:
            for attempt in tenacity.Retrying(
                wait=tenacity.wait_fixed(1),
                stop=lambda state: server.poll() is not None or state.attempt_number > 600,
            ):
                with attempt:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/models", timeout=5).close()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def attempt(title, job):
    started = time.monotonic()
    try:
        outcome = job()
    except ModelError as error:
        outcome = f"ModelError: {error}"
    print(f"\n## {title} ({time.monotonic() - started:.0f} s)\n{outcome}", flush=True)


def compact(memory, messages):
    chat = memory.conversation("locomo")
    chat.extend(messages)
    chat.compact(BUDGET)
    context = chat.context(BUDGET, compact=False)
    assert context.tokens <= BUDGET
    assert [said.raw for item in context.items for said in memory.expand(item.id)] == messages
    summaries = [item for item in context.items if item.type == "summary"]
    lines = (f"- depth {s.depth}, by {s.model}: {s.text[:300]!r}" for s in summaries)
    return "\n".join([f"{len(messages)} messages in {context.tokens} tokens", *lines])


def synthesize(memory):
    result = memory.synthesize(query="lost job", k=4, question="Which job did Jon lose?")
    assert set(cited(result.text)) <= set(result.sources)
    return f"{result.model}, {len(result.citations)} citations: {result.text[:300]!r}"


def run(memory, messages, folder):
    attempt("Compaction", lambda: compact(memory, messages))
    short = memory.scope("first-day")  # The other jobs read one day, to keep the run short.
    day = [message for message in messages if message["at"] == messages[0]["at"]]
    stored = short.conversation("locomo").extend(day)
    short.remember("Jon lost his job as a banker.", kind="event", sources=stored[1].id)
    attempt("Dream", short.dream)
    attempt("Synthesize", lambda: synthesize(short))
    attempt("Export", lambda: short.export(folder))
    attempt("Export by the model", lambda: short.export(folder, synthesize=True))
    print((folder / "MEMORY.md").read_text(encoding="utf-8"))
    ids = [id for page in folder.rglob("*.md") for id in cited(page.read_text(encoding="utf-8"))]
    assert ids
    assert all(short.expand(id) for id in [*ids, *(note.id for note in short.notes())])
    for scope, said in ((memory, messages), (short, day)):
        assert [message.raw for message in scope.conversation("locomo").messages()] == said
        print(*scope.doctor().problems, sep="\n")


def print_audit(url):
    store, outcomes = open_store(url), Counter()
    for scope in store.scopes():
        with Journal(store, scope).read() as view:
            outcomes.update((call.purpose, call.outcome) for call in view.all(ModelCall))
    store.close()
    print("\n| Job | Outcome | Calls |\n|---|---|---|")
    print("\n".join(f"| {job} | {outcome} | {n} |" for (job, outcome), n in outcomes.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--python", default=sys.executable, help="one with llama-cpp-python")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--gguf", help="the model's weights")
    where.add_argument("--base-url", help="a running server, in place of starting one")
    args = parser.parse_args()
    with (args.data / "recall/locomo/30.messages.jsonl").open(encoding="utf-8") as lines:
        messages = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        server = (
            nullcontext(args.base_url) if args.base_url else served(args.python, args.gguf, log)
        )
        url = Path(scratch, "memory.duckdb")
        with server as base_url:
            model = {"provider": "openai", "model": MODEL, "base_url": base_url}
            config = {
                "llm": {"chain": [model | {"timeout": 600}], "input_tokens": 1_800},
                "compaction": {"leaf_tokens": 1_400, "summary_tokens": 150},
            }
            with Memory.open(url, config=config, embedder=None) as memory:
                run(memory, messages, Path(scratch, "export"))
        print_audit(url)


if __name__ == "__main__":
    main()
