"""Four months of model-written chat, typed in a hurry, and what the memory makes of it."""

import csv
import tempfile
import textwrap
import time
from itertools import groupby
from pathlib import Path

from lossless_memory import Context, Memory

BUDGET = 600
TODAY = "2026-06-01T10:00Z"


def main() -> None:
    print("The first run downloads a small embedding model. No API key or LLM is needed.")
    with tempfile.TemporaryDirectory() as folder, Memory.open(Path(folder, "a.duckdb")) as memory:
        load(memory)
        heading("1. A medicine, mentioned in passing in February. The model is sent:")
        context = ask(memory, "knees are killing me, what can i get from the chemist")
        heading("2. A plan comes with its cancellation. The model is sent:")
        ask(memory, "which hotel was it in lisbon")
        way_back(memory, context)
        forget(memory)
        cost(memory)


def load(memory: Memory) -> None:
    with Path(__file__).with_name("chats.csv").open(encoding="utf-8", newline="") as file:
        for name, rows in groupby(csv.DictReader(file), lambda row: row.pop("conversation")):
            memory.conversation(name).extend(rows)
    memory.embed_pending()
    status = memory.status()
    print(f"Stored {status.messages} messages in {status.conversations} conversations.")


def ask(memory: Memory, question: str) -> Context:
    chat = memory.conversation(question)
    chat.append({"role": "user", "content": question, "at": TODAY})
    context = chat.context(BUDGET, query=True, profile=True)
    for message in context.messages:
        show(message["content"])
    return context


def way_back(memory: Memory, context: Context) -> None:
    heading("3. Each line leads back to the original, and to its conversation:")
    original = memory.get(context.profile[0].id)
    for message in memory.conversation(original.conversation).messages()[:2]:
        show(f"{message.at:%d %b %H:%M} {message.role}: {message.text}")


def forget(memory: Memory) -> None:
    heading("4. Forget the padlock's code, in the store's files too:")
    [found] = memory.grep("4827")
    show(found.record.text)
    show(str(memory.forget(found.id)).splitlines()[0])
    show(f"Records that still hold 4827: {len(memory.grep('4827'))}")


def cost(memory: Memory) -> None:
    heading("5. What a turn costs, with the write to disk and the question's vector:")
    chat = memory.conversation("today")
    started = time.perf_counter()
    chat.append({"role": "user", "content": "which boiler have i got", "at": TODAY})
    context = chat.context(BUDGET, query=True, profile=True)
    milliseconds = 1000 * (time.perf_counter() - started)
    show(f"{milliseconds:.0f} ms, {context.tokens} tokens of {BUDGET}, and no call to an LLM")


def heading(text: str) -> None:
    print(f"\n{text}\n")


def show(text: str) -> None:
    for line in text.splitlines():
        print(textwrap.fill(line, 120, initial_indent="   ", subsequent_indent="     "))


if __name__ == "__main__":
    main()
