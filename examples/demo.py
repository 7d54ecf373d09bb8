"""The main job on a made-up conversation: keep it, fit it to a budget, recall, and trace back."""

import json
import tempfile
import textwrap
from pathlib import Path

from lossless_memory import Memory, Summary

BUDGET = 700
QUESTIONS = ["How do I get in through the rear entrance?", "Which food must we never sell?"]


def show(text: str) -> None:
    for line in text.splitlines():
        print(textwrap.fill(line, 100, initial_indent="   ", subsequent_indent="     "))


lines = Path(__file__).with_name("sample.jsonl").read_text(encoding="utf-8").splitlines()
said = [json.loads(line) for line in lines]

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "agent.duckdb")
    with Memory.open(store) as memory:
        memory.conversation("bakery").extend(said)

    with Memory.open(store) as memory:
        chat = memory.conversation("bakery")
        intact = [message.raw for message in chat.messages()] == said
        print(f"1. Stored {len(said)} messages. After a reopen they are intact: {intact}.")

        whole, context = chat.context(100_000), chat.context(BUDGET)
        print(f"\n2. They take {whole.tokens:,} tokens. For a budget of {BUDGET}, the model sees:")
        for message in context.messages:
            show(f"{message['role']}: {message['content']}")

        print("\n3. Recall finds what the window no longer shows:")
        for question in QUESTIONS:
            show(question)
            for hit in memory.recall(question, k=1, kinds="message"):
                show(f"  {hit.score:.2f} {hit.at:%Y-%m-%d} {hit.text}")

        summary = next(item for item in context.items if isinstance(item, Summary))
        originals = memory.expand(summary.id)
        print(f"\n4. {summary.id} expands to {len(originals)} originals. The first is:")
        show(originals[0].text)

        old = memory.remember("The bakery opens on 1 June.", sources=memory.grep("1 June")[0].id)
        new = memory.remember("The bakery opens on 15 June.", sources=memory.grep("15 June")[0].id)
        memory.supersede(old.id, by=new.id, reason="The oven arrived cracked.")
        print("\n5. A note knows what it came from and what it replaced:")
        show(str(memory.provenance(new.id)))
