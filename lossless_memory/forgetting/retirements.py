"""Keep a statement retired when the record through which it was retired is forgotten."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from lossless_memory.facts.notes.state import NoteState
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Supersession
from lossless_memory.journal.view import View
from lossless_memory.text import times
from lossless_memory.text.sameness import ignoring_case


def to_keep(view: View, erased: Sequence[int], now: datetime) -> list[Supersession]:
    """Return a supersession for each statement that would otherwise return to the profile."""
    staying = sorted(set(_linked(view, erased, times.to_micros(now))).difference(erased))
    if not staying:
        return []
    from lossless_memory.facts.retired import Retirements  # These load numpy.
    from lossless_memory.facts.statements.index import StatementIndex

    retirements = Retirements(view, now)
    return [
        Supersession(target=view.ids[seq], span=(start, end), at=now)
        for seq, reading in StatementIndex.of(view).readings(view, staying).items()
        for start, end, _ in retirements.implied(seq, reading)
    ]


def _linked(view: View, erased: Sequence[int], moment: int) -> Iterator[int]:
    """Yield the messages under a retired note that goes, or with the words of a statement."""
    state, wordings = view.project(NoteState), set()
    for id in map(view.ids.__getitem__, erased):
        if id in state.entries:
            if state.is_retired(state.merged_into(id, moment), moment):
                sources = (view.seq(each) for each in view.get(id).sources if each in view)
                yield from (seq for seq in sources if view.types[seq] == Message.type)
        elif id in state.statements:
            text = view.get(id).text
            wordings |= {_bare(text[start:end]) for start, end in state.retired_spans(id, moment)}
    if wordings:
        for message in view.all(Message):
            said = _bare(message.text) if message.author == "user" else ""
            if any(wording in said for wording in wordings):
                yield view.seq(message.id)


def _bare(text: str) -> str:
    return ignoring_case(text).rstrip(".!。")
