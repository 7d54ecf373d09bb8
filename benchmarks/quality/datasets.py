"""Reading labelled conversations: `NAME.messages.jsonl` beside `NAME.questions.jsonl`."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(os.environ.get("DATA_DIR", "../shared/data"))
SETS = ("longmemeval", "memora", "madial", "locomo", "prefeval", "temporal", "beam")


class Labelled(NamedTuple):
    name: str
    messages: list[dict[str, Any]]
    questions: list[dict[str, Any]]


def load(data: Path, name: str) -> list[Labelled]:
    """Return the conversations in the folder `recall/NAME` under `data`."""
    folder = Path(data) / "recall" / name
    names = sorted(path.name.partition(".")[0] for path in folder.glob("*.messages.jsonl"))
    if not names:
        raise SystemExit(f"{folder} holds no labelled conversations. See docs/benchmarks.md.")
    return [
        Labelled(
            f"{name}/{each}",
            _lines(folder / f"{each}.messages.jsonl"),
            _lines(folder / f"{each}.questions.jsonl"),
        )
        for each in names
    ]


def needed(name: str, evidence: int, k: int) -> int:
    """Return how much of a question's evidence must be among `k` hits for a full score."""
    return evidence if name.startswith(("locomo", "beam")) else min(evidence, k)


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
