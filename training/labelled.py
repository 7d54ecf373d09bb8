"""Reading labelled text: a message to a line, with `[label]` before each sentence or clause."""

import random
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from lossless_memory.text.classifier import sentences

FOLDER = Path(__file__).parent / "text"
_LABEL = re.compile(r"\[([a-z]+)\] ")


class Example(NamedTuple):
    """A message, with the `(start, end, label)` of each of its clauses."""

    text: str
    clauses: list[tuple[int, int, str]]
    part: str
    """A tenth is for "tuning", a tenth for the final "test", and the rest to "fit"."""

    def by_clause(self):
        return [(start, end, {label}) for start, end, label in self.clauses]

    def by_sentence(self):
        """Return the sentences as the library cuts them, each with all its clauses' labels."""
        return [
            (start, end, {label for a, b, label in self.clauses if a < end and start < b})
            for start, end in sentences.split(self.text)
        ]


def read(name, renamed=None):
    """Yield the messages of each line. Those of one line, split by `||`, share their part."""
    for line in (FOLDER / f"{name}.txt").read_text("utf-8").splitlines():
        messages = [parse(message, renamed or {}) for message in line.split(" || ")]
        tenth = zlib.crc32(messages[0][0].encode()) % 10
        part = {0: "test", 1: "tuning"}.get(tenth, "fit")
        yield [Example(text, clauses, part) for text, clauses in messages]


def parse(line, renamed):
    before, *rest = _LABEL.split(line.replace("\\n", "\n"))
    if before:
        raise ValueError(f"This line does not begin with a label: {line}")
    text, clauses = "", []
    for label, said in zip(rest[::2], rest[1::2], strict=True):
        clauses.append((len(text), len(text) + len(said.rstrip()), renamed.get(label, label)))
        text += said
    return text, clauses


def labels_of(examples):
    return sorted({label for each in examples for *_, label in each.clauses})


def framed(name, examples, wanted, count):
    """Yield examples in which wanted ones fill the `{}` of each line of a file.

    So the same words are seen as the user's own and as someone else's, and only the frame can tell
    which. The gap takes the label before it, unless that is `[own]`.
    """
    frames = (FOLDER / f"{name}.txt").read_text("utf-8").splitlines()
    clauses = [
        (each.text[start:end].rstrip(",; "), label)
        for each in examples
        for start, end, label in each.clauses
        if label in wanted and end - start < 90
    ]
    # Short sentences that begin with "I" are the ones that homework and play are full of.
    weights = [6 if re.match(r"(I|My)\b.{,35}$", text) else 1 for text, _ in clauses]
    for _ in range(count):
        frame = random.choice(frames)
        outer = _LABEL.findall(frame[: frame.index("{}")])[-1]
        (said, first_label), *rest = random.choices(clauses, weights, k=random.choice([1, 2, 2, 3]))
        for text, label in rest:
            joint = random.choice([". ", ". ", " and ", ", "])
            said = f"{said.rstrip('.')}{joint}[{label if outer == 'own' else outer}] {text}"
        if not frame.endswith("{}"):
            said = said.rstrip(".") + "."
        yield Example(*parse(frame.replace("{}", said), {"own": first_label}), "fit")
