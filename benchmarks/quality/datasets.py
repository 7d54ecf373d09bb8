"""Reading labelled conversations: `NAME.messages.jsonl` beside `NAME.questions.jsonl`."""

import json
import os
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from lossless_memory import Memory

DATA = Path(os.environ.get("DATA_DIR", "../shared/data"))
SETS = ("longmemeval", "memora", "madial", "locomo", "prefeval", "temporal", "beam", "stories")


class Labelled(NamedTuple):
    name: str
    messages: list[dict[str, Any]]
    questions: list[dict[str, Any]]

    @property
    def config(self) -> dict[str, Any]:
        return {"recall": {"timezone": self.questions[0].get("timezone", "UTC")}}

    def store(self, memory: Memory) -> dict[str, str]:
        """Add the messages and embed them. Return their labels' ids by the records' ids."""
        stored = []
        for name, said in groupby(self.messages, lambda each: each.get("conversation", "chat")):
            plain = [{k: v for k, v in each.items() if k != "conversation"} for each in said]
            stored += memory.conversation(name).extend(plain)
        memory.embed_pending()
        return {message.id: message.external_id for message in stored}


def load(data: Path, name: str) -> list[Labelled]:
    """Return the conversations in the folder `recall/NAME`, or `stories`, under `data`."""
    folder = Path(data) / ("stories" if name == "stories" else f"recall/{name}")
    names = sorted(path.name.partition(".")[0] for path in folder.glob("*.messages.jsonl"))
    if not names:
        raise SystemExit(f"{folder} holds no labelled conversations. See docs/benchmarks.md.")
    chats = [
        Labelled(
            f"{name}/{each}",
            _lines(folder / f"{each}.messages.jsonl"),
            _lines(folder / f"{each}.questions.jsonl"),
        )
        for each in names
    ]
    return [_among_filler(chat, folder) for chat in chats] if name == "stories" else chats


def _among_filler(story: Labelled, folder: Path) -> Labelled:
    """Spread unrelated chats evenly over a story's months, and drop questions with no answer."""
    chats: dict[str, list[dict[str, Any]]] = {}
    for message in story.messages:
        kept = {key: message[key] for key in ("id", "role", "content", "at", "conversation")}
        chats.setdefault(message["conversation"], []).append(kept)
    first, last = (datetime.fromisoformat(story.messages[n]["at"]) for n in (0, -1))
    filler = _lines(folder / "filler.jsonl")
    for n, chat in enumerate(filler):
        at = first + (last - first) * (n + 0.5) / len(filler)
        place = {"at": at.isoformat(), "conversation": f"other-{n}"}
        chats[f"other-{n}"] = [
            message | place | {"id": f"other-{n}-{m}"} for m, message in enumerate(chat["messages"])
        ]
    in_order = sorted(chats.values(), key=lambda said: datetime.fromisoformat(said[0]["at"]))
    answerable = [question for question in story.questions if question["evidence"]]
    return Labelled(story.name, [message for said in in_order for message in said], answerable)


def needed(name: str, evidence: int, k: int) -> int:
    """Return how much of a question's evidence must be among `k` hits for a full score."""
    return evidence if name.startswith(("locomo", "beam")) else min(evidence, k)


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
