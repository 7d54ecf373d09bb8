"""What each `Store` call costs on a local disk, in a scope of 100,000 rows.

python -m benchmarks.stores.calls
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, make_rows, read_all
from tests.harness.soak import disk_bytes

ROWS = 100_000


def text(number):
    return " ".join(f"w{(number * 31 + n * n) % 9973}" for n in range(40))


def milliseconds(call, times=1, pause=0.0):
    spent = []
    for _ in range(times):
        time.sleep(pause)
        started = time.perf_counter()
        call()
        spent.append((time.perf_counter() - started) * 1000)
    return statistics.median(spent)


def costs(url):
    rows = make_rows(0, *map(text, range(ROWS)))
    with closing(open_store(url)) as store:
        yield "Commit 100,000 rows, ms", milliseconds(lambda: store.commit("s", rows, 0))
        yield "Read them, ms", milliseconds(lambda: read_all(store, "s"), 3)
        yield "`head` when nothing changed, ms", milliseconds(lambda: store.head("s"), 1000)
        yield "One-row commit in a burst, ms", milliseconds(lambda: add(store, "s", text(1)), 200)
        alone = milliseconds(lambda: add(store, "s", text(1)), 50, pause=0.1)
        yield "One-row commit after a pause, ms", alone
        yield "Purge, ms", milliseconds(lambda: store.purge("s", [5]))


def growth(backend, folder):
    """Compare 2,000 single commits with one batch of the same rows."""
    texts, found = [text(number) for number in range(2_000)], []
    for name, commits in {"batch": [texts], "single": [[each] for each in texts]}.items():
        with closing(open_store(url := f"{backend}://{folder / name / 'store'}")) as store:
            for commit in commits:
                add(store, "s", *commit)
        with closing(open_store(url)) as store:
            found.append((disk_bytes(folder / name), milliseconds(lambda: read_all(store, "s"), 9)))
    yield "2,000 single commits against one batch: disk, ratio", found[1][0] / found[0][0]
    yield "The same: read time, ratio", found[1][1] / found[0][1]


def main():
    columns = []
    for backend in ("duckdb", "lancedb"):
        with tempfile.TemporaryDirectory() as folder:
            url = f"{backend}://{folder}/store"
            columns.append(dict([*costs(url), *growth(backend, Path(folder))]))
    print("| | DuckDB | LanceDB |\n|---|---|---|")
    for title in columns[0]:
        figures = (f"{c[title]:,.0f}" if c[title] >= 10 else f"{c[title]:.2g}" for c in columns)
        print(f"| {title} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
