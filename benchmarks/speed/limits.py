"""What a refusal costs past each limit, and how jobs below the limits grow at ten times the size.

Each case runs in a process of its own, and all but the last without an embedder. It needs Linux,
to cap a process's memory and to read its peak.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from functools import partial, reduce
from pathlib import Path

from lossless_memory import InvalidInput, Memory
from lossless_memory.text import textfiles

CAP = 2**30
WORDS = [f"w{number:x}" for number in range(20_000)]

# A case builds its input, and returns the job to measure.


def prose(words, seed=0):
    chosen = random.Random(seed).choices(WORDS, k=words)
    return " ".join(word if n % 12 else f"{word}." for n, word in enumerate(chosen, 1))


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def turns(count):
    return [{"role": ("user", "assistant")[n % 2], "content": prose(24, n)} for n in range(count)]


def appending(memory, message):
    return partial(memory.conversation("chat").append, message)


def importing(memory, lines):
    Path("chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return partial(memory.import_file, "chat.jsonl")


def huge_file(memory):
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(10 * textfiles.MAX_FILE_BYTES)
    return partial(memory.import_file, "huge.jsonl")


def nested(levels, copies):
    return user("", data=reduce(lambda inner, _: [inner] * copies, range(levels), "x" * 1_000))


REFUSALS = {
    "A message of 200 million characters": lambda m: appending(m, user("x" * 200_000_000)),
    "A note of 200 million characters": lambda m: partial(m.remember, "x" * 200_000_000),
    "A message nested 10,000 deep": lambda m: appending(m, nested(10_000, 1)),
    "A message whose shared parts unfold to a petabyte": lambda m: appending(m, nested(40, 2)),
    "A query of 100 million characters": lambda m: partial(m.recall, "x " * 50_000_000),
    "k of a billion": lambda m: partial(m.recall, "x", k=10**9),
    "A pattern of a billion repeats": lambda m: (
        lambda: list(m.grep("((x{1000}){1000}){1000}", regex=True))
    ),
    "A list of ten million messages": lambda m: partial(
        m.conversation("chat").extend, [user("x")] * 10**7
    ),
    "An endless stream of messages": lambda m: partial(
        m.conversation("chat").extend, itertools.repeat(user("x"))
    ),
    "A file of 10 GiB": huge_file,
}


def main_job(memory, messages):
    def job():
        chat = memory.conversation("chat")
        chat.extend(messages)
        chat.context(8_000)
        memory.recall("w1f w2e")
        list(memory.grep("w1f"))

    return job


def parallel_calls(memory, count):
    function = {"name": "look_up", "arguments": "{}"}
    calls = [{"id": f"c{n}", "type": "function", "function": function} for n in range(count)]
    results = [{"role": "tool", "tool_call_id": c["id"], "content": prose(24)} for c in calls]
    return main_job(memory, [user("Go"), {"role": "assistant", "tool_calls": calls}, *results])


def recalling(memory, query, k):
    memory.conversation("chat").extend(user(f"common {prose(24, n)}") for n in range(10_000))
    memory.recall("common")
    return partial(memory.recall, query, k=k)


def replaying(memory, count):
    chat, history = memory.conversation("chat"), turns(count)
    chat.extend(history)
    return partial(chat.sync, [*history[:-1], user("An edit")])


def regenerated(memory, count):
    """A ChatGPT conversation in which one turn in ten was written twice."""
    mapping = {}
    for n, turn in enumerate(turns(count)):
        message = {"author": {"role": turn["role"]}, "content": {"parts": [turn["content"]]}}
        for id in [f"{n}-first", f"{n}"] if n % 10 == 9 else [f"{n}"]:
            mapping[id] = {"parent": f"{n - 1}", "message": message}
    return importing(memory, [[{"mapping": mapping, "current_node": f"{count - 1}"}]])


def forgetting(memory, count):
    main_job(memory, turns(count))()
    return memory.conversation("chat").forget


def noting(memory, count):
    return lambda: [memory.remember(prose(12, n)) for n in range(count)]


# Each has its usual size. "Stored" is extend, context, recall and grep.
JOBS = {
    "Stored: messages": (2_000, lambda m, n: main_job(m, turns(n))),
    "Stored: words in a message": (100_000, lambda m, n: main_job(m, [user(prose(n))])),
    "Stored: letters in a word": (1_000_000, lambda m, n: main_job(m, [user("x" * n)])),
    "Stored: blocks in a message": (
        2_000,
        lambda m, n: main_job(m, [user([{"type": "text", "text": prose(24)}] * n)]),
    ),
    "Stored: parallel tool calls": (200, parallel_calls),
    "`recall`: words in the query": (1_500, lambda m, n: recalling(m, prose(n), 10)),
    "`recall`: k": (1_000, lambda m, n: recalling(m, "common", n)),
    "`sync` of an edit: messages": (3_000, replaying),
    "`import_file`: conversations": (200, lambda m, n: importing(m, [{"messages": turns(10)}] * n)),
    "`import_file`: turns in a ChatGPT tree": (300, regenerated),
    "`memorize`: words": (100_000, lambda m, n: partial(m.memorize, prose(n))),
    "`remember`: notes, one by one": (100, noting),
    "`forget`: messages": (1_000, forgetting),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(backend, build):
    """Return the job's seconds of CPU, and the megabytes by which it raised the peak."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with Memory.open(f"{backend}://warm", embedder=None) as memory:
            main_job(memory, turns(200))()
        with Memory.open(f"{backend}://store", embedder=None) as memory:
            job = build(memory)
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before, started = megabytes("VmRSS"), time.process_time()
            job()
            return time.process_time() - started, megabytes("VmHWM") - before


def refuse(backend, title):
    def build(memory):
        job = REFUSALS[title](memory)

        def capped():
            cap = int(megabytes("VmData") * 2**20) + CAP
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
            with suppress(InvalidInput):
                job()
                raise AssertionError("It was accepted.")

        return capped

    return measure(backend, build)


def grow(backend, title, size):
    return measure(backend, lambda memory: JOBS[title][1](memory, size))


def embed(characters):
    """Return the seconds of CPU that embedding so much English takes with the default embedder."""
    lines = (Path(__file__).parents[2] / "examples" / "sample.jsonl").read_text().splitlines()
    words = [word for line in lines for word in json.loads(line)["content"].split()]
    text = " ".join(random.Random(0).choices(words, k=characters // 4))[:characters]
    with Memory.open("memory://") as memory:
        appending(memory, user("This loads the model."))()
        memory.embed_pending()
        started = time.process_time()
        appending(memory, user(text))()
        memory.embed_pending()
        return time.process_time() - started


def apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="", help="picks the cases whose titles hold it")
    parser.add_argument("--backend", choices=["duckdb", "lancedb"], default="duckdb")
    options = parser.parse_args()
    word, backend = options.word, options.backend
    print("| Past a limit | Refused in, ms | Memory, MB |\n|---|---|---|")
    for title in (title for title in REFUSALS if word in title):
        seconds, memory = apart(refuse, backend, title)
        print(f"| {title} | {seconds * 1000:,.0f} | {memory:,.0f} |", flush=True)
    print("\n| Job | Size | CPU, s | At 10x | Ratio | Memory, MB | At 10x |\n" + "|---" * 7 + "|")
    for title in (title for title in JOBS if word in title):
        size = JOBS[title][0]
        (usual, memory), (large, more) = (apart(grow, backend, title, n) for n in (size, 10 * size))
        times = f"{usual:.2f} | {large:.2f} | {large / usual:.0f}"
        print(f"| {title} | {size:,} | {times} | {memory:,.0f} | {more:,.0f} |", flush=True)
    if word in "Embedding":
        print("\n| Characters in a message | CPU to embed it, s |\n|---|---|")
        for characters in (4_000, 40_000, 2_000_000):
            print(f"| {characters:,} | {apart(embed, characters):.1f} |", flush=True)


if __name__ == "__main__":
    main()
