"""Time an agent's whole turn with the real embedder, beside the peers and the floor.

    python -m benchmarks.speed.turn [--turns 40] [--pause 0.4] [--systems ours lancedb mem0]

A turn stores a question, finds what bears on it, and stores the reply. The systems alternate on
every turn. There is a pause while the model would write, and another while the user would read.
Work that goes on in them counts towards `cpu_ms`, and not towards the wait.
"""

import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.peers import SYSTEMS, Ours
from benchmarks.quality import datasets
from benchmarks.speed import timing
from benchmarks.speed.corpus import arbitrary_vectors
from lossless_memory import Config, Embedder
from lossless_memory.models.embedders.factory import open_embedder
from lossless_memory.models.embedders.loading import LocalEmbedder

_HISTORY, _BUDGET = 1_000, 8_000


class RealLater(LocalEmbedder):
    """The default embedder, once `real` is set. The history's vectors do not affect the times."""

    name, thread_safe = "benchmark", True

    def __init__(self) -> None:
        self.real: Embedder | None = None

    def embed(self, texts: list[str]) -> np.ndarray:
        return self.real.embed(texts) if self.real else arbitrary_vectors(texts)


class OurTurn(Ours):
    """Where the peers only search, this builds the whole context."""

    def add(self, messages: list[dict]) -> None:
        self.memory.conversation("benchmark").extend(messages)

    def ready(self) -> None:
        self.memory.embed_pending()

    def search(self, query: str) -> object:
        return self.memory.conversation("benchmark").context(_BUDGET, query=query)


class Floor:
    """The least that a turn needs: two durable commits and one embedded query."""

    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self._embedder, self._database = embedder, duckdb.connect(folder / "floor.duckdb")
        self._database.execute("CREATE TABLE messages (text VARCHAR)")
        self.close = self._database.close

    def add(self, messages: list[dict]) -> None:
        self._database.execute("INSERT INTO messages VALUES (?)", [messages[-1]["content"]])

    def ready(self) -> None:
        pass

    def search(self, query: str) -> object:
        return self._embedder.embed([query])


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--pause", type=float, default=0.4, help="seconds")
    options = parser.parse_args()
    said = [message for chat in datasets.load(options.data, "beam") for message in chat.messages]
    said = [message | {"id": str(n)} for n, message in enumerate(said)]
    asked = [n for n in range(_HISTORY, len(said) - 1) if said[n]["role"] == "user"]
    makers = {name: SYSTEMS[name] for name in options.systems} | {"ours": OurTurn, "floor": Floor}
    makers["ours, no embedder"] = lambda folder, _: OurTurn(folder, None)
    timed = partial(timing.timed, cpu=options.cpu)
    embedder, spent = RealLater(), defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(tempfile.mkdtemp(dir=root)) for name in makers}
        systems = {name: make(folders[name], embedder) for name, make in makers.items()}
        for system in systems.values():
            system.add(said[:_HISTORY])
            system.ready()
            system.search("Warm up.")
        systems["ours"].ready()  # That context wrote summaries.
        embedder.real = open_embedder(Config().embedder)
        embedder.embed(["Load the model."])
        for n in asked[: options.turns]:
            for name, system in systems.items():
                started = time.process_time()
                question = timed(partial(system.add, [said[n]]))
                search = timed(partial(system.search, said[n]["content"]))
                time.sleep(options.pause)
                reply = timed(partial(system.add, [said[n + 1]]))
                time.sleep(options.pause)
                if isinstance(system, OurTurn):
                    system.ready()
                spent[name].append([question, search, reply, time.process_time() - started])
        for name, system in systems.items():
            system.close()
            ms = np.array(spent[name]) * 1000
            steps = zip(("question_ms", "search_ms", "reply_ms", "cpu_ms"), ms.T, strict=True)
            p50, p95 = np.percentile(ms[:, :3].sum(axis=1), [50, 95])
            each = {step: np.median(values) for step, values in steps}
            timing.report(system=name, turn_ms=p50, p95_ms=p95, **each)


if __name__ == "__main__":
    main()
