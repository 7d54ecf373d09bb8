"""What `benchmarks.speed.recall` runs in a new process: imports, an open and a first recall."""

import json
import resource
import sys
import time
from pathlib import Path


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` would include the parent's size.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    started, cpu = time.perf_counter(), time.process_time()
    from benchmarks.peers import SYSTEMS
    from lossless_memory import Config
    from lossless_memory.models.embedders.factory import open_embedder

    system = SYSTEMS[sys.argv[1]](Path(sys.argv[2]), open_embedder(Config().embedder))
    assert system.search("When did she go to the support group?")
    spent = {"cold_s": time.perf_counter() - started, "cold_cpu_s": time.process_time() - cpu}
    for topic in ("painting", "the dance studio", "a dog", "basketball", "camping in June"):
        assert system.search(f"What did they say about {topic}?")
    print(json.dumps(spent | {"peak_mb": peak_megabytes()}))
    system.close()


if __name__ == "__main__":
    main()
