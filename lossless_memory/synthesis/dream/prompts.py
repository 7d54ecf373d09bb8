"""What `dream` asks a model, in words and as a schema. Both were tuned on a model of 1.7B.

A small model copies any example, so the shapes are described in words.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

from lossless_memory.models.llm.fencing import DATA_RULE
from lossless_memory.models.llm.schemas import TEXT, Schema, list_of, object_of, one_of
from lossless_memory.synthesis.batching import PromptItem

SYSTEM = f"You keep an agent's long-term notes, and reply with JSON alone. {DATA_RULE}"

_KINDS = ("profile", "preference", "goal", "event", "fact", "skill")
_EXTRACT = f"""Write a note for each fact in these messages that will still matter in months: one \
sentence that stands alone, in its message's language, with names for pronouns and dates for words \
like "yesterday". Leave out small talk and guesses. Reply with one line of JSON whose "notes" is a \
list, empty if there is nothing to keep. Each note has "text", "kind" ({", ".join(_KINDS)}) and \
"sources", the ids of the messages that state it."""
_REVIEW = """Which of these notes is no longer true, because of a later one? List it under \
"supersede" with a short "reason", its id as "old", and the later note's id as "new". Under \
"merge" list notes that say the same, and under "promote" a lesson from observations that recur, \
each as "ids" and a "text" in the notes' language that loses no detail. Leave a list empty \
when in doubt. Reply with one line of JSON."""
_CHARS_PER_NOTE = 15


class Task(NamedTuple):
    """A stage's instructions, and the schema of a reply about the records that it is shown."""

    stage: str
    text: str
    schema: Schema


def extraction(messages: Sequence[PromptItem]) -> Task:
    ids = [item.id for item in messages]
    note = object_of(text=TEXT, kind=one_of(_KINDS), sources=list_of(one_of(ids), least=1))
    most = sum(1 + len(item.text) // _CHARS_PER_NOTE for item in messages) + 1
    return Task("extract", _EXTRACT, object_of(notes=list_of(note, most=most)))


def review(notes: Sequence[PromptItem], related: Callable[[str, str], bool]) -> Task:
    """The notes are in order of time. The schema offers those that have a related one, if any."""
    every = list(combinations(notes, 2))
    pairs = [(old, new) for old, new in every if related(old.text, new.text)] or every
    olds, news = [old.id for old, _ in pairs], [new.id for _, new in pairs]
    ids = list(dict.fromkeys(olds + news))
    pair = object_of(reason=TEXT, old=one_of(olds), new=one_of(news))
    group = object_of(ids=list_of(one_of(ids), least=2, most=len(ids)), text=TEXT)
    groups = list_of(group, most=len(ids) // 2)
    schema = object_of(supersede=list_of(pair, most=len(ids) - 1), merge=groups, promote=groups)
    return Task("review", _REVIEW, schema)
