"""Score what a coding agent is told at a new session's first prompt, in two projects.

python -m benchmarks.quality.lessons [--show]

One is invented (lessons.toml). The other is Claude Code's real logs, with model-written prompts.
"""

import argparse
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.adapter import words_of
from lossless_memory.interfaces.coding_agents.briefing import additions, briefing


class Trial(NamedTuple):
    """A prompt, quotations of which it needs any one, and those that were later taken back."""

    prompt: str
    needs: list[str]
    stale: list[str]


def invented(memory: Memory) -> Iterator[Trial]:
    project = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    for day, session in enumerate(project["sessions"], 1):
        memory.conversation(f"day-{day}").extend(
            {"role": ("user", "assistant")[n % 2], "content": text, "at": f"2026-03-{day:02}"}
            for n, text in enumerate(session)
        )
    for each in project["prompts"]:
        stale = [each["stale"]] if "stale" in each else []
        yield Trial(each["text"], each.get("needs", []), stale)


def real(memory: Memory, data: Path) -> Iterator[Trial]:
    for log in sorted(data.glob("logs/claude-code/*/*.jsonl")):
        memory.import_log(log)
    chats = map(memory.conversation, memory.conversations())
    said = {each.external_id: words(words_of(each)) for chat in chats for each in chat.messages()}
    for line in (data / "logs/claude-code.prompts.jsonl").read_bytes().splitlines():
        asked = json.loads(line)
        needs, stale = (
            [" ".join(said[span["uuid"]][span["start"] : span["end"]]) for span in asked[side]]
            for side in ("evidence", "misleading")
        )
        yield Trial(asked["prompt"], needs, stale)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def holds(text: str, quotations: list[str]) -> bool:
    """Tell whether a text has most of any quotation's runs of four words."""
    seen = " ".join(words(text))
    for quoted in filter(None, map(words, quotations)):
        runs = [" ".join(quoted[n : n + 4]) for n in range(max(len(quoted) - 3, 1))]
        if fmean(run in seen for run in runs) >= 0.6:
            return True
    return False


def report(name: str, memory: Memory, trials: list[Trial], *, show: bool) -> None:
    memory.embed_pending()
    opening = briefing(memory, None, None)
    quiet, answered, misled, sizes = [], [], [], []
    for trial in trials:
        added = additions(memory, trial.prompt, "")
        is_answered = holds(opening + added, trial.needs)
        sizes.append(len(added))
        if trial.needs:
            answered.append(is_answered)
        else:
            quiet.append(not added)
        if trial.stale:
            misled.append(holds(opening + added, trial.stale) and not is_answered)
        if show:
            is_right = is_answered if trial.needs else not added
            print(f"{'right' if is_right else 'WRONG'}: {trial.prompt}\n{added}")
    if show:
        print(opening)
    figures = {"quiet": quiet, "answered": answered, "misled": misled}
    counts = ", ".join(f"{what} {sum(each)} of {len(each)}" for what, each in figures.items())
    print(f"{name}: {counts}, {fmean(sizes):.0f} characters added on average")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--show", action="store_true", help="print all that is added")
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    parser.add_argument("--no-embedder", action="store_true")
    options = parser.parse_args()
    embedder = None if options.no_embedder else Remembering.of_set(options.vectors, "logs")
    with Memory.open("memory://", embedder=embedder) as memory:
        first, second = memory.scope("invented"), memory.scope("real")
        report("Invented", first, list(invented(first)), show=options.show)
        report("Real", second, list(real(second, options.data)), show=options.show)
    if embedder:
        embedder.save()


if __name__ == "__main__":
    main()
