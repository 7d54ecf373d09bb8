"""The main job on a made-up conversation: keep it, fit it to a budget, recall, and trace back."""

import json
import tempfile
import textwrap
from pathlib import Path

from lossless_memory import Conversation, Memory, Summary

BUDGET = 600
QUESTIONS = ["What is the door code?", "How much is the rent?", "Does anyone have allergies?"]


def main() -> None:
    lines = Path(__file__).with_name("sample.jsonl").read_text(encoding="utf-8").splitlines()
    said = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        heading("1. Keep every message")
        show("The first run downloads a small embedding model. No API key or server is needed.")
        with Memory.open(Path(folder, "agent.duckdb")) as memory:
            memory.conversation("bakery").extend(said)

        with Memory.open(Path(folder, "agent.duckdb")) as memory:
            chat = memory.conversation("bakery")
            assert [message.raw for message in chat.messages()] == said
            show(f"Stored {len(said)} messages about a new bakery. After a reopen, all are intact.")
            summary = fit(chat)
            expand(memory, summary)
            recall(memory)
            revise(memory)


def fit(chat: Conversation) -> Summary:
    whole, context = chat.context(100_000), chat.context(BUDGET)
    heading(f"2. Fit {whole.tokens:,} tokens into a budget of {BUDGET}. The model sees:")
    for message in context.messages:
        show(message["content"], label=message["role"])
    return next(item for item in context.items if isinstance(item, Summary))


def expand(memory: Memory, summary: Summary) -> None:
    originals = memory.expand(summary.id)
    heading(f"3. Expand the summary to its {len(originals)} originals, word for word")
    for message in originals[:2]:
        show(message.text, label=message.role)
    show(f"and {len(originals) - 2} more", label="...")


def recall(memory: Memory) -> None:
    heading("4. Recall what the summary left out")
    for question in QUESTIONS:
        show(question)
        for hit in memory.recall(question, k=1, kinds="message"):
            show(hit.text, label=f"{hit.at:%d %b}")


def revise(memory: Memory) -> None:
    heading("5. Change a fact, and keep where each version came from")
    old = memory.remember("Opens on 1 June.", sources=memory.grep("1 June")[0].id)
    new = memory.remember("Opens on 15 June.", sources=memory.grep("15 June")[0].id)
    memory.supersede(old.id, by=new.id, reason="The oven arrived cracked.")
    for line in str(memory.provenance(new.id)).splitlines():
        print("  ", line if len(line) <= 97 else f"{line[:94]}...")


def heading(text: str) -> None:
    print(f"\n{text}\n")


def show(text: str, label: str = "") -> None:
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 85)]
    for n, line in enumerate(lines):
        print("  ", f"{'' if n else label:>9} | {line}" if label else line)


if __name__ == "__main__":
    main()
