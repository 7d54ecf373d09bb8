"""Forgets a record, and dies when a given share of the store's purge is done."""

import os
import signal
import sys

from lossless_memory import Memory
from lossless_memory.journal.scope_cache import open_store


def main(url, id, share):
    store = open_store(url)
    purge, steps, fatal = store.purge, 0, None

    def count(frame, event, _):
        nonlocal steps
        if event == "return" and frame.f_globals["__name__"].startswith("lossless_memory_"):
            steps += 1
            if fatal is not None and steps >= fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    def watched(scope, seqs):
        sys.setprofile(count)
        purge(scope, seqs)
        sys.setprofile(None)

    store.purge = watched
    memory = Memory.open(store=store, embedder=None)
    memory.forget(memory.remember("a rehearsal, to count the steps").id)
    fatal = steps * (1 + float(share))
    memory.forget(id)


if __name__ == "__main__":
    main(*sys.argv[1:])
