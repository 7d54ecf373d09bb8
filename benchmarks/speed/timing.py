"""The options and the clock that the speed benchmarks share."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.quality import datasets


def parser(description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--data", type=Path, default=datasets.DATA)
    made.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    return made


def timed(action: Callable[[], object], *, cpu: bool = False) -> float:
    """Return the seconds that an action took. CPU time counts all threads and child processes."""
    clock = _cpu_seconds if cpu else time.perf_counter
    started = clock()
    action()
    return clock() - started


def report(**figures: object) -> None:
    rounded = {name: round(x, 3) if isinstance(x, float) else x for name, x in figures.items()}
    print(json.dumps(rounded), flush=True)


def _cpu_seconds() -> float:
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system
