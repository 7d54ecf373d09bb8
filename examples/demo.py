"""A made-up conversation about a new bakery, and five things that the memory does with it."""

import json
import tempfile
import textwrap
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lossless_memory import Conversation, Memory, Summary

BUDGET = 700
ABOUT_ME = "I'm allergic to hazelnuts. Always give me weights in grams."
QUESTION = "What is the code for the back door?"


def main() -> None:
    said = history()
    with tempfile.TemporaryDirectory() as folder:
        print("The first run downloads a small embedding model. No API key or LLM is needed.")
        with Memory.open(Path(folder, "agent.duckdb")) as memory:
            memory.conversation("bakery").extend(said)

        with Memory.open(Path(folder, "agent.duckdb")) as memory:
            chat = memory.conversation("bakery")
            assert [message.raw for message in chat.messages()] == said
            print(f"Stored {len(said)} messages. After a reopen, all are intact.")
            changed_fact(memory)
            profile(memory)
            summary = small_context(chat)
            originals(memory, summary)
            forget(memory)


def history() -> list[dict]:
    """Return the sample's planning, then three months of daily takings."""
    lines = Path(__file__).with_name("sample.jsonl").read_text(encoding="utf-8").splitlines()
    said = [json.loads(line) for line in lines[:-1]]
    opening = datetime(2024, 6, 15, 18, tzinfo=UTC)
    for day in range(90):
        at = (opening + timedelta(days=day)).isoformat()
        report = f"Today we sold {80 + day * 7 % 45} loaves and {40 + day * 11 % 30} baguettes."
        said.append({"role": "user", "content": report if day else ABOUT_ME, "at": at})
        said.append({"role": "assistant", "content": "Noted.", "at": at})
    return said


def changed_fact(memory: Memory) -> None:
    heading("1. A fact that changed: the new value leads, and the old one is kept")
    old = memory.remember("The opening is on 1 June.", sources=memory.grep("1 June")[0].id)
    new = memory.remember("The opening is on 15 June.", sources=memory.grep("15 June")[0].id)
    memory.supersede(old.id, by=new.id, reason="The oven arrived cracked.")
    show("When is the opening?", label="question")
    show(memory.recall("When is the opening?")[0].text, label="first hit")
    print()
    for line in str(memory.provenance(new.id)).splitlines():
        print("  ", line if len(line) <= 97 else f"{line[:94]}...")


def profile(memory: Memory) -> None:
    heading("2. The profile: what holds about the user, in their own words")
    for entry in memory.profile():
        show(entry.text, label=f"{entry.at:%d %b}")


def small_context(chat: Conversation) -> Summary:
    chat.append({"role": "user", "content": QUESTION})
    whole, context = chat.context(100_000), chat.context(BUDGET, query=True, profile=True)
    heading(f"3. A history of {whole.tokens:,} tokens in a budget of {BUDGET}. The model sees:")
    for message in context.messages:
        show(message["content"], label=message["role"])
    return next(item for item in context.items if isinstance(item, Summary))


def originals(memory: Memory, summary: Summary) -> None:
    under = memory.expand(summary.id)
    heading(f"4. The way back: the first summary opens to its {len(under)} originals")
    for message in under[:2]:
        show(message.text, label=message.role)
    show(f"and {len(under) - 2} more, word for word", label="...")


def forget(memory: Memory) -> None:
    heading("5. Forget the door code, with every summary that was made from it")
    receipt = memory.forget(memory.grep("7391", kinds="message")[0].id)
    show(str(receipt).splitlines()[0])
    show(f"Records that still hold 7391: {len(memory.grep('7391'))}")


def heading(text: str) -> None:
    print(f"\n{text}\n")


def show(text: str, label: str = "") -> None:
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 85)]
    for n, line in enumerate(lines):
        print("  ", f"{'' if n else label:>9} | {line}" if label else line)


if __name__ == "__main__":
    main()
