"""The page of one record: its text, its statements, its history and its sources."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from lossless_memory import (
    Memory,
    Message,
    Note,
    NotFound,
    ProfileEntry,
    Record,
    Summary,
    Supersession,
)
from lossless_memory.adapter import validation
from lossless_memory.interfaces.viewer import marks
from lossless_memory.interfaces.viewer.pages.conversations import summaries_above
from lossless_memory.interfaces.viewer.visit import Paging, Shown, Visit


def record(visit: Visit) -> Shown:
    id = (visit.text("id") or "").strip()
    holder, memory = _holder(visit, id), visit.memory
    provenance = memory.provenance(id)
    own = provenance.record
    sources = [each for each in provenance.sources if each.id in own.sources]
    paging = Paging.of(visit, len(sources))
    spans = marks.from_address(visit.text("mark"), own.text)
    offset = visit.number("offset", marks.start_before(spans), least=0)
    latest = _latest_events(provenance.chain)
    return {
        "record": own,
        "holder": holder,
        "text": memory.read(id, offset=offset, tokens=8_000),
        "offset": offset,
        "spans": marks.shifted(spans, -offset),
        "retired": any(event.span is None and not event.restored for event in latest),
        "statements": _statements(memory, own),
        "passage": passage(visit, own),
        "retired_statements": [event for event in latest if event.span and not event.restored],
        "rivals": _rivals(memory, provenance.chain),
        "chain": provenance.chain,
        "replaced": [each for each in provenance.sources if each.id not in own.sources],
        "replaced_statements": _replaced_statements(memory, own, provenance.sources),
        "above": _summary_above(visit, own),
        "sources": sources[paging.window],
        "paging": paging,
    }


def holds(record: Record) -> bool:
    """Tell whether a record is a note that is neither replaced nor expired."""
    return isinstance(record, Note) and {"superseded", "expired"}.isdisjoint(record.flags)


def passage(visit: Visit, record: Record) -> ProfileEntry | None:
    """Return the words of a user's message from `start` to `end`, as an entry of the profile.

    A context's profile quotes such passages, which may be more than the statements of `profile()`.
    """
    if not (visit.text("end") and isinstance(record, Message) and record.author == "user"):
        return None
    start, end = visit.number("start", 0, least=0), visit.number("end", 1)
    text = record.text[start:end]
    if not text:
        raise NotFound("This message has no such passage. Open it from the context again.")
    return ProfileEntry(
        id=record.id,
        text=text,
        kind="profile",
        at=record.at,
        sources=(record.id,),
        speaker=None if record.speaker == record.author else record.speaker,
        start=start,
    )


def _holder(visit: Visit, id: str) -> str:
    """Return the scope that has the record: the visit's own, or one that it reads."""
    for scope in (visit.scope, *visit.shared):
        with suppress(NotFound):
            visit.root.scope(scope).get(id)
            return scope
    raise NotFound(
        f"No record has the id {validation.brief(id)} here. It was forgotten, or is elsewhere."
    )


def _statements(memory: Memory, record: Record) -> list[ProfileEntry]:
    if not (isinstance(record, Message) and record.author == "user"):
        return []
    return [entry for entry in memory.profile() if entry.id == record.id]


def _latest_events(chain: Iterable[Supersession]) -> list[Supersession]:
    """Return the event that is in force for the record, and for each of its statements."""
    return list({event.span: event for event in chain}.values())


def _rivals(memory: Memory, chain: Sequence[Supersession]) -> list[Record]:
    """Return the notes that replaced something which was restored since, and still hold too."""
    restored = {event.span for event in _latest_events(chain) if event.restored}
    waiting = [event.by for event in chain if event.by and event.span in restored]
    seen, rivals = {event.target for event in chain}, []
    while waiting:
        id = waiting.pop()
        if id in seen:
            continue
        seen.add(id)
        with suppress(NotFound):
            successor = memory.provenance(id)
            if holds(successor.record):
                rivals.append(successor.record)
            waiting += [event.by for event in successor.chain if event.by]
    return rivals


def _replaced_statements(
    memory: Memory, record: Record, origins: Iterable[Record]
) -> list[Supersession]:
    """Return the events by which a note replaced statements in messages."""
    if not isinstance(record, Note):
        return []
    chains = [memory.provenance(each.id).chain for each in origins if isinstance(each, Message)]
    return [event for chain in chains for event in chain if event.span and event.by == record.id]


def _summary_above(visit: Visit, record: Record) -> Summary | None:
    if not isinstance(record, Summary):
        return None
    tops = visit.memory.conversation(record.conversation).outline().summaries
    path = summaries_above(visit, tops, record.id)
    return path[-1] if path else None
