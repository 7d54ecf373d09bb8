"""Time recall and a cold start as a scope grows, and weigh the process, beside the peers.

    python -m benchmarks.speed.recall [--sizes 1000 100000] [--systems ours lancedb mem0]

The systems alternate on every question, so that each meets the same load, and finds the
processor's caches as cold as in a real agent. Only the cold starts run the real embedder.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.peers import SYSTEMS, Ours
from benchmarks.speed import timing
from benchmarks.speed.corpus import Corpus

_BATCH = 20_000
# Past these, loading a peer or building its index takes longer than all the rest of the run.
_LARGEST = {"ours": 10**7, "lancedb": 100_000, "mem0": 10_000}
_IMPORTS = "import duckdb, numpy, onnxruntime, tokenizers"
_COLD_RUNS = 5

Timer = Callable[[Callable[[], object]], float]


def medians(actions: dict[str, Callable], inputs: list, timed: Timer) -> dict[str, float]:
    """Give each input to each action in turn, and return each action's median time."""
    seconds = [[timed(partial(act, each)) for act in actions.values()] for each in inputs]
    return dict(zip(actions, np.median(seconds, axis=0).tolist(), strict=True))


def load(name: str, folder: Path, size: int, corpus: Corpus, timed: Timer) -> dict:
    """Fill a folder, unless an earlier run has, and return how quickly that went."""
    if (done := folder / "loaded.json").exists():
        return json.loads(done.read_text())
    folder.mkdir(parents=True)
    system, seconds = SYSTEMS[name](folder, corpus), 0.0
    for start in range(0, size, _BATCH):
        messages = corpus.messages(range(start, min(size, start + _BATCH)))
        seconds += timed(partial(system.add, messages))
    seconds += timed(system.ready)
    system.close()
    done.write_text(json.dumps(figures := {"added_per_s": size / seconds}))
    return figures


def measure(size: int, folders: dict[str, Path], corpus: Corpus, timed: Timer) -> None:
    figures = {name: load(name, folder, size, corpus, timed) for name, folder in folders.items()}
    systems = {name: SYSTEMS[name](folder, corpus) for name, folder in folders.items()}
    for question in corpus.questions[1::12]:  # Each has opened its store anew, and warms up.
        for system in systems.values():
            system.search(question)
    seconds = defaultdict(list)
    for question in corpus.questions[::3]:
        for name, system in systems.items():
            seconds[name].append(timed(partial(system.search, question)))
    if "ours" in systems:
        figures["ours"] |= _ours_alone(systems["ours"], corpus.questions[2::12], timed)
    for name, system in systems.items():
        system.close()
        p50, p99 = np.percentile(seconds[name], [50, 99]) * 1000
        command = [sys.executable, "-m", "benchmarks.speed.cold", name, folders[name]]
        cold = json.loads(subprocess.check_output(command).splitlines()[-1])
        timing.report(system=name, size=size, p50_ms=p50, p99_ms=p99, **figures[name], **cold)


def _ours_alone(ours: Ours, questions: list[str], timed: Timer) -> dict:
    """Compare the vector shortlist with an exact scan, and two special recalls with plain ones."""
    quick = list(map(set, map(ours.search, questions)))
    with patch("lossless_memory.recall.index.vectors._EXACT_ROWS", 10**9):
        kept = [len(ids & set(ours.search(questions[n]))) / 10 for n, ids in enumerate(quick)]
    recall = ours.memory.recall
    filtered = partial(recall, where={"site": ["s1", "s2", "s7"]})
    plain = medians({"plain": recall, "where": filtered}, questions, timed)
    rows = [{"id": f"ord{n}", "status": "late", "item": f"part {n}"} for n in range(400)]
    forms = {"quoted": recall, "bare": lambda text: recall(text.replace('"', " "))}
    pasted = medians(forms, [f"{each} {json.dumps(rows)}" for each in questions[:5]], timed)
    return {
        "as_exact": float(np.mean(kept)),
        "where_ratio": plain["where"] / plain["plain"],
        "pasted_json_ratio": pasted["quoted"] / pasted["bare"],
    }


def cold_commands(folders: dict[int, Path], questions: list[str], timed: Timer) -> None:
    """Time `lossless-memory recall` beside a process that only imports what it must."""
    run = partial(subprocess.run, check=True, capture_output=True)
    command = [sys.executable, "-m", "lossless_memory.interfaces.cli", "recall", "--url"]
    actions = {"imports": lambda _: run([sys.executable, "-c", _IMPORTS])}
    for size, folder in folders.items():
        actions[str(size)] = lambda text, f=folder: run([*command, f / "memory.duckdb", text])
    seconds = medians(actions, questions[:_COLD_RUNS], timed)
    timing.report(**{f"command_s_{name}": each for name, each in seconds.items()})


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**n for n in range(3, 7)])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--vectors", type=Path, help="an .npz file that keeps embeddings")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for the next run")
    options = parser.parse_args()
    corpus, timed = Corpus(options.data, options.vectors), partial(timing.timed, cpu=options.cpu)
    with tempfile.TemporaryDirectory() as temporary:
        root = options.keep or Path(temporary)
        for size in options.sizes:
            names = [name for name in options.systems if size <= _LARGEST[name]]
            measure(size, {name: root / f"{name}-{size}" for name in names}, corpus, timed)
        if "ours" in options.systems:
            folders = {size: root / f"ours-{size}" for size in options.sizes}
            cold_commands(folders, corpus.questions, timed)


if __name__ == "__main__":
    main()
