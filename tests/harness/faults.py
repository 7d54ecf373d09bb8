"""Kill workers at random while they share one store, then check its history against theirs.

    python -m tests.harness.faults --backend duckdb --kills 500

Four processes of three threads each append, compact, consolidate, forget and run upkeep. Each
writes a line to a shared diary before a call, and another when the call has returned. With
`--backend postgres`, the server is killed and restarted as well, in the middle of each round.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import secrets
import tempfile
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import tenacity

from lossless_memory import Conflict, Memory, StoreBusy
from lossless_memory.config import StoreConfig
from lossless_memory.journal.scope_cache import open_store
from tests.harness.forking import forkserver
from tests.harness.postgres_server import Postgres
from tests.harness.seaweed import BUCKET, Seaweed
from tests.harness.soak import embed

PROCESSES, THREADS = 4, 3
KILLS_PER_ROUND = 50  # Each round has two new scopes, so that a restarted worker loads quickly.
CHATS = ("left", "right")
PATIENCE = 300
SERVERS = {"s3": Seaweed, "postgres": Postgres}


@tenacity.retry(  # A worker may start while the server is down.
    retry=tenacity.retry_if_exception_message(match="Cannot connect"),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(PATIENCE),
    reraise=True,
)
def open_memory(url, options):
    return Memory.open(url, embedder=embed, config={"store": {"options": options, "timeout": 120}})


def append(memory, key, rng, note):
    size = rng.randint(1, 4)
    texts = [f"said {key} {n} {size} about the ferry to Porto on Monday" for n in range(size)]
    memory.conversation(rng.choice(CHATS)).extend([{"role": "user", "content": t} for t in texts])


def compact(memory, key, rng, note):
    context = memory.conversation(rng.choice(CHATS)).context(budget=600)
    assert context.tokens <= 600


def consolidate(memory, key, rng, note):
    memory.remember(f"noted {key} 0 1", tags=["loose"])
    note("stored")
    # Other threads go for the same two notes, and only one of them may get them.
    with suppress(Conflict):
        if len(loose := memory.notes(tags=["loose"], limit=2)) == 2:
            merged = memory.consolidate([each.id for each in loose], f"merged {key}", tags=["firm"])
            note("merged", id=merged.id)


def forget(memory, key, rng, note):
    chat = memory.conversation(rng.choice(CHATS))
    said = chat.append({"role": "user", "content": f"My PIN is secret{key}."})
    memory.remember(f"The PIN is secret{key}.", sources=[said.id])
    memory.forget(said.id)


def upkeep(memory, key, rng, note):
    memory.recall("ferry")
    memory.doctor(repair=True)


JOBS = {append: 12, compact: 3, consolidate: 3, forget: 1, upkeep: 1}


def work(url, options, scopes, diary):
    """Run jobs until killed. A thread that fails says so in the diary."""
    fd = os.open(diary, os.O_WRONLY | os.O_APPEND)
    root = open_memory(url, options)

    def run(rng):
        [job], key = rng.choices(list(JOBS), JOBS.values()), secrets.token_hex(8)
        entry = {"job": job.__name__, "key": key, "scope": rng.choice(scopes), "pid": os.getpid()}

        def note(event, **details):
            os.write(fd, f"\n{json.dumps(entry | details | {'event': event})}\n".encode())

        note("began")
        try:
            job(root.scope(entry["scope"]), key, rng, note)
            note("done")
        except StoreBusy:
            note("busy")
        except Exception:  # noqa: BLE001 (The check reports it.)
            note("failed", error=traceback.format_exc())

    def loop():
        rng = random.Random()
        while multiprocessing.parent_process().is_alive():
            run(rng)

    threads = [threading.Thread(target=loop) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_round(url, options, scopes, diary, kills, crashing=None):
    """Keep the workers going, and kill one that is at work, as often as lets some jobs finish."""

    def start():
        worker = forkserver().Process(target=work, args=(url, options, scopes, diary), daemon=True)
        worker.start()
        return worker

    workers, goal = [start() for _ in range(PROCESSES)], 4
    try:
        for kill in range(kills):
            # Most kills follow at once. The pauses let slow jobs, such as a forget, finish too.
            goal += random.choices([0, 12], [11, 1])[0]
            started = _await_work(diary, workers, done=goal)
            time.sleep(random.uniform(0, 0.01))
            if crashing and kill == kills // 2:
                crashing.stop()
                crashing.start()
            workers.remove(victim := random.choice(started))
            victim.kill()
            victim.join()
            workers.append(start())
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _await_work(diary, workers, *, done):
    """Wait until `done` jobs have finished, and return the workers that have begun one."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if codes := [worker.exitcode for worker in workers if not worker.is_alive()]:
            raise RuntimeError(f"A worker died by itself, with the code {codes[0]}.")
        lines = diary.read_text()
        started = [worker for worker in workers if f'"pid": {worker.pid},' in lines]
        if started and lines.count('"done"') >= done:
            return started
        time.sleep(0.02)
    raise RuntimeError(f"The workers hang or fail: {lines[-2000:]}")


def read_diary(diary):
    entries = []
    for line in diary.read_text().split("\n"):
        with suppress(ValueError):  # Blank, or cut off by a kill.
            entries.append(json.loads(line))
    return entries


def check_rows(rows):
    if [row.seq for row in rows] != list(range(1, len(rows) + 1)):
        yield "The rows have a gap, or a place twice."
    if len({row.id for row in rows}) < len(rows):
        yield "An id is there twice."
    for before, row in itertools.pairwise(rows):
        if row.commit not in (before.commit, row.seq):
            yield f"Row {row.seq} is apart from its commit."


def check_history(memory, entries):
    """Yield what was lost, duplicated or torn, or is still served though forgotten."""
    messages = [message for chat in CHATS for message in memory.conversation(chat).messages()]
    notes = memory.notes(include_retired=True)
    parts = defaultdict(list)
    for words in (record.text.split() for record in [*messages, *notes]):
        if words[0] in ("said", "noted"):
            parts[words[1], int(words[3])].append(int(words[2]))
    for (key, size), found in parts.items():
        if found != list(range(size)):
            yield f"{key} is torn or duplicated: it has the parts {found} of {size}."
    stored = {key for key, _ in parts} | {note.id for note in notes}
    for entry in entries:
        what = entry["job"], entry["event"]
        if what in [("append", "done"), ("consolidate", "stored"), ("consolidate", "merged")]:
            if entry.get("id", entry["key"]) not in stored:
                yield f"Lost: {entry}"
        elif what == ("forget", "done") and list(memory.grep(f"secret{entry['key']}")):
            yield f"Still served: {entry}"
        elif entry["event"] == "failed":
            yield f"A call failed: {entry['error']}"
    yield from check_consolidations(memory, notes)


def check_consolidations(memory, notes):
    merged = Counter(id for note in notes if "firm" in note.tags for id in note.sources)
    retired = {note.id for note in notes} - {note.id for note in memory.notes()}
    if merged != Counter(retired):
        yield "A consolidation is torn, or two took the same note."


def check(url, options, scopes, entries, stored_bytes):
    problems = []
    with closing(open_store(url, StoreConfig(options=options))) as store:
        for scope in scopes:
            problems += check_rows(store.read(scope, 0, store.head(scope)))
    with open_memory(url, options) as root:
        for scope in scopes:
            memory = root.scope(scope)
            problems += check_history(memory, [e for e in entries if e["scope"] == scope])
            problems += memory.doctor().problems
    left = stored_bytes()
    forgotten = [e["key"] for e in entries if (e["job"], e["event"]) == ("forget", "done")]
    return problems + [f"Still on disk: {k}" for k in forgotten if f"secret{k}".encode() in left]


def run(backend, kills, folder, *, server=None, report=print):
    """Return the problems that `kills` kills left behind, and counts of what was done."""
    home = folder / "home"
    url, options, schema = f"{backend}://{home / 'store'}", {}, f"kills_{secrets.token_hex(4)}"
    if backend == "s3":
        url, options = f"s3://{BUCKET}/{folder.name}", server.options
    elif backend == "postgres":
        url = server.url(schema)
    crashing = server if backend == "postgres" else None

    def stored_bytes():
        if backend == "postgres":
            return server.stored_bytes(schema)
        if backend == "s3":
            return b"".join(server.objects(folder.name).values())
        return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())

    history, scopes, problems = [], [], []
    for done in range(0, kills, KILLS_PER_ROUND):
        (diary := folder / f"diary-{done}").touch()
        scopes += [f"round-{done}-a", f"round-{done}-b"]
        run_round(url, options, scopes[-2:], diary, min(KILLS_PER_ROUND, kills - done), crashing)
        history += (entries := read_diary(diary))
        problems += check(url, options, scopes[-2:], entries, stored_bytes)
        killed = min(kills, done + KILLS_PER_ROUND)
        report(f"{killed} kills, {len(problems)} problems, {_counts(history)}")
        if problems:
            break
    if len(scopes) > 2 and not problems:  # Later rounds must have left the earlier ones alone.
        problems += check(url, options, scopes, history, stored_bytes)
    return problems, _counts(history)


def _counts(history):
    events = Counter(entry["event"] for entry in history)
    counts = Counter(entry["job"] for entry in history if entry["event"] == "done")
    cut = events["began"] - events["done"] - events["busy"] - events["failed"]
    return {**counts, "busy": events["busy"], "cut short": cut}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", choices=["duckdb", "lancedb", *SERVERS], default="duckdb")
    parser.add_argument("--kills", type=int, default=500)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-")))
        server = stack.enter_context(kind()) if (kind := SERVERS.get(arguments.backend)) else None
        problems, _ = run(arguments.backend, arguments.kills, folder, server=server)
    if problems:
        raise SystemExit("\n".join(problems[:20]))
    print("Nothing was lost, duplicated or torn.")


if __name__ == "__main__":
    main()
