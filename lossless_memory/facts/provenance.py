"""Following a record back to what it came from."""

import html
from collections.abc import Iterator
from itertools import islice

import attrs

from lossless_memory.facts.notes.state import NoteState, event_of, timeline_of
from lossless_memory.facts.notes.supersession import FOREVER
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.text import validation

_TREE_LINES = 200
_TREE_BRANCHES = 20
_LABEL_CHARS = 80


@attrs.frozen(kw_only=True)
class Provenance:
    """Where a record came from and what became of it. It prints as a tree."""

    record: Record
    sources: tuple[Record, ...]
    """The records that it came from, then those that it replaced."""
    chain: tuple[Supersession, ...]
    """Its own supersessions and restorations, in the order in which they apply."""
    metadata_sources: tuple[str, ...]
    """Ids that only its metadata names, under `consolidated_from`. They need not exist here."""
    _tree: str = attrs.field(repr=False, eq=False)

    def __str__(self) -> str:
        return self._tree

    def _repr_html_(self) -> str:
        # The classes keep notebooks from typesetting what lies between two dollar signs.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(self._tree)}</pre>'


def expand(view: View, id: str) -> list[Message]:
    """Return the originals under a record: a summary's in its own order, others' as committed."""
    root = view.seq(validation.text(id, "An id"))
    stack, seen, found = [root], set(), []
    while stack:
        seq = stack.pop()
        if seq in seen:
            continue
        seen.add(seq)
        if view.types[seq] == Message.type:
            found.append(seq)
        else:
            sources = [source for source in view.record(seq).sources if source in view]
            stack.extend(map(view.seq, reversed(sources)))
    records = view.records(found if view.types[root] == Summary.type else sorted(found))
    return [record for record in records if isinstance(record, Message)]


def provenance(view: View, facts: Facts, id: str) -> Provenance:
    record = facts.present(view.get(validation.text(id, "An id")))
    origins, chain = _origins(view, record), _chain(view, facts, id)
    imported = tuple(each for each in _imported(record) if each not in origins)
    lines = list(islice(_tree(view, facts, id), _TREE_LINES + 1))
    if len(lines) > _TREE_LINES:
        lines[-1] = "… and more: ask for the provenance of a branch"
    lines += [f"imported from {_one_line(each)}" for each in imported]
    lines += map(_event_label, chain)
    return Provenance(
        record=record,
        sources=tuple(map(facts.present, view.records(map(view.seq, origins)))),
        chain=chain,
        metadata_sources=imported,
        tree="\n".join(lines),
    )


def _origins(view: View, record: Record) -> dict[str, None]:
    """Return the ids of the record's sources, and of what it replaced unless that is restored."""
    state = view.project(NoteState)
    replaced = [
        id
        for id in state.replaced.get(record.id, ())
        if state.superseded(id, FOREVER) or state.retired_spans(id, FOREVER)
    ]
    if isinstance(record, Summary) and record.replaces:
        replaced.append(record.replaces)
    return dict.fromkeys(id for id in (*record.sources, *replaced) if id in view)


def _chain(view: View, facts: Facts, id: str) -> tuple[Supersession, ...]:
    state = view.project(NoteState)
    keys = [timeline_of(id, span) for span in (None, *state.statements.get(id, ()))]
    events = sorted(event for key in keys for event in state.timelines.get(key, ()))
    records = view.records(event.seq for event in events)
    return tuple(map(facts.present, filter(None, map(event_of, records))))


def _imported(record: Record) -> Iterator[str]:
    named = record.metadata.get("consolidated_from") if isinstance(record, Note) else None
    items = named if isinstance(named, list) else [named]
    return iter(dict.fromkeys(str(item) for item in items if type(item) in (str, int)))


def _tree(view: View, facts: Facts, root: str) -> Iterator[str]:
    seen = set()
    stack: list[tuple[str | int, str, str]] = [(root, "", "")]  # An id, or how many are left out.
    while stack:
        id, lead, indent = stack.pop()
        if isinstance(id, int) or id in seen:
            yield lead + (f"… and {id:,} more" if isinstance(id, int) else f"{id} (see above)")
            continue
        seen.add(id)
        record = view.get(id)
        yield lead + _label(record, facts.flags(record))
        branches: list[str | int] = list(_origins(view, record))
        if len(branches) > _TREE_BRANCHES:
            branches[_TREE_BRANCHES:] = [len(branches) - _TREE_BRANCHES]
        for from_last, branch in enumerate(reversed(branches)):
            fork, stem = ("├── ", "│   ") if from_last else ("└── ", "    ")
            stack.append((branch, indent + fork, indent + stem))


def _label(record: Record, flags: tuple[str, ...]) -> str:
    what = record.kind if isinstance(record, Note) else record.type
    what = record.speaker if isinstance(record, Message) else what
    marks = f" [{', '.join(flags)}]" if flags else ""
    return f"{record.id} {record.at:%Y-%m-%d} {_one_line(what)}: {_one_line(record.text)}{marks}"


def _event_label(event: Supersession) -> str:
    action = "restored" if event.restored else "superseded"
    by = f" by {event.by}" if event.by else ""
    reason = f": {_one_line(event.reason)}" if event.reason else ""
    said = f"“{_one_line(event.statement)}” " if event.statement else ""
    return f"{said}{action}{by} on {event.at:%Y-%m-%d %H:%M}{reason}"


def _one_line(text: str) -> str:
    """Return the start of a text as one line that cannot steer a terminal."""
    start = content.well_formed(text[:_LABEL_CHARS])
    printable = "".join(char if char.isprintable() else " " for char in start)
    return " ".join(printable.split()) + ("…" if len(text) > _LABEL_CHARS else "")
