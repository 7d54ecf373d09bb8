"""Import a coding agent's logs: how soon their words can be searched, and when all is embedded.

python -m benchmarks.speed.backfill
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed import timing
from lossless_memory import Memory


def import_and_search(memory: Memory, files: list[Path]) -> None:
    for file in files:
        memory.import_file(file)
    assert memory.recall("error", mode="full_text")


def main() -> None:
    options = timing.parser(__doc__).parse_args()
    files = sorted((options.data / "logs" / "claude-code").rglob("*.jsonl"))
    timed = partial(timing.timed, cpu=options.cpu)
    with tempfile.TemporaryDirectory() as root:
        for name in ("warm-up", "plain"):
            with Memory.open(Path(root, f"{name}.duckdb"), embedder=None) as memory:
                plain = timed(partial(import_and_search, memory, files))
        with Memory.open(Path(root, "embedded.duckdb")) as memory:
            words = timed(partial(import_and_search, memory, files))
            vectors = words + timed(memory.embed_pending)
            messages = memory.status().messages
    timing.report(messages=messages, no_embedder_s=plain, words_s=words, vectors_s=vectors)


if __name__ == "__main__":
    main()
