"""What holds about the user now: their profile and preference notes, and their own statements."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import attrs

from lossless_memory.facts.notes.state import NotesAsOf, NoteState
from lossless_memory.facts.statements import rules
from lossless_memory.facts.statements.index import IndexedStatement, StatementIndex
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.protocols import CountTokens
from lossless_memory.text import times, validation

_NOTE_KINDS = ("profile", "preference")
_PROFILE_TOPICS = ("health", "identity")
_PRIORITY = {topic: rank for rank, topic in enumerate(rules.TOPICS)}
_NOTE_PRIORITY = _PRIORITY["instruction"]
_LONG_ENTRY = 100  # Tokens.
_COMPARED = 50  # How many later statements with a word in common may replace one.


@attrs.frozen(kw_only=True)
class ProfileEntry:
    """One thing that holds about the user: a note, or a statement of theirs, word for word.

    `id` is that of the note, or of the message with the statement. `kind` is "profile" or
    "preference". `speaker` is the name on the message, if it has one. `scope` is where it is kept.
    """

    id: str
    text: str
    kind: str
    at: datetime
    sources: tuple[str, ...]
    speaker: str | None = None
    scope: str = "default"
    _position: tuple[int, int] = attrs.field(default=(0, 0), repr=False, eq=False)
    """Its row in the journal and its place in that text, which order entries of one time."""

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


def profile(
    journal: Journal, shared: Sequence[Journal], budget: int | None, count: CountTokens
) -> list[ProfileEntry]:
    """Return the most important entries that fit `budget`, oldest first."""
    if budget is not None:
        validation.integer(budget, "budget", least=0)
    return fitting(ranked_entries(journal, shared), budget, lambda entry: count(str(entry)))


def fitting(
    ranked: Iterable[ProfileEntry], budget: int | None, cost: Callable[[ProfileEntry], int]
) -> list[ProfileEntry]:
    """Take entries in order while they fit, and return them oldest first."""
    kept = []
    for entry in ranked:
        if budget is None:
            kept.append(entry)
        elif (tokens := cost(entry)) <= budget:
            kept.append(entry)
            budget -= tokens
        elif (
            kept and tokens < _LONG_ENTRY
        ):  # It is full. Only an unusually long entry is passed over.
            break
    return sorted(kept, key=_chronological)


def ranked_entries(journal: Journal, shared: Sequence[Journal] = ()) -> Sequence[ProfileEntry]:
    """Return all entries, the most important first, and the newest first among equals.

    Those of the `shared` scopes come after the scope's own.
    """
    StatementIndex.catch_up(journal)
    with journal.read() as view:
        own = entries_in(journal, view)
    others = [entry for each in shared for entry in ranked_entries(each) if not _personal(entry)]
    return [*own, *others] if others else own


def _personal(entry: ProfileEntry) -> bool:
    """Tell whether a statement is about its speaker, who in a shared scope may be anyone."""
    return entry.id in entry.sources and (entry.kind == "profile" or entry.speaker is not None)


def entries_in(journal: Journal, view: View) -> Sequence[ProfileEntry]:
    """Like `ranked_entries`, for a caller that holds the view. It saves nothing."""
    statements = StatementIndex.of(journal.store, view).statements
    return view.attach(_ProfileCache, _ProfileCache).entries(view, statements, journal.now())


class _ProfileCache:
    """The entries, kept until a record or the passing of time may have changed them."""

    def __init__(self) -> None:
        self._entries: Sequence[ProfileEntry] = ()
        self._sizes = -1
        self._head = 0
        self._period = range(0)

    def entries(
        self, view: View, statements: Sequence[IndexedStatement], now: datetime
    ) -> Sequence[ProfileEntry]:
        sizes, moment = len(statements), times.to_micros(now)
        written = any(view.seqs(*NoteState.types, Branch.type, after=self._head))
        if written or sizes != self._sizes or moment not in self._period:
            self._entries = _entries(view, statements, now)
            self._period = range(moment, view.project(NoteState).next_change(moment))
        self._sizes, self._head = sizes, view.head
        return self._entries


def _entries(
    view: View, statements: Sequence[IndexedStatement], now: datetime
) -> list[ProfileEntry]:
    state, moment = view.project(NoteState), times.to_micros(now)
    notes = NotesAsOf(view, now).notes(
        entry
        for id, entry in state.entries.items()
        if entry.kind in _NOTE_KINDS and state.is_current(id, moment)
    )
    ranked = [(_NOTE_PRIORITY, _note_entry(view, note)) for note in notes]
    for each in _latest(view, _on_active_branches(view, statements), notes):
        id = view.ids[each.seq]
        if not state.superseded(id, moment) and not _has_note(view, state, each, moment):
            ranked.append((_PRIORITY[each.said.topic], _statement_entry(view, each)))
    ranked.sort(key=lambda pair: (-pair[0], _chronological(pair[1])), reverse=True)
    return [entry for _, entry in ranked]


def _chronological(entry: ProfileEntry) -> tuple[datetime, tuple[int, int]]:
    return entry.at, entry._position


def _note_entry(view: View, note: Note) -> ProfileEntry:
    return ProfileEntry(
        id=note.id,
        text=keyed(note),
        kind=note.kind,
        at=note.at,
        sources=note.sources,
        scope=view.scope,
        position=(view.seq(note.id), 0),
    )


def _statement_entry(view: View, each: IndexedStatement) -> ProfileEntry:
    return ProfileEntry(
        id=view.ids[each.seq],
        text=each.said.text,
        kind="profile" if each.said.topic in _PROFILE_TOPICS else "preference",
        at=times.from_micros(view.at[each.seq]),
        sources=(view.ids[each.seq],),
        speaker=each.speaker,
        scope=view.scope,
        position=(each.seq, each.said.start),
    )


def _on_active_branches(
    view: View, statements: Sequence[IndexedStatement]
) -> Sequence[IndexedStatement]:
    """Leave out the statements in turns that were edited away."""
    edited = {branch.conversation for branch in view.all(Branch)}
    abandoned: set[str] = set()
    for conversation in edited.intersection(each.conversation for each in statements):
        abandoned |= view.project(ConversationIndex).history(conversation).abandoned
    return [each for each in statements if view.ids[each.seq] not in abandoned]


def _latest(
    view: View, statements: Iterable[IndexedStatement], notes: Iterable[Note]
) -> Iterator[IndexedStatement]:
    """Yield the statements that no later note, and no later statement by the speaker, replaces."""
    timeline: list[tuple[int, int, int, rules.Meaning, IndexedStatement | None]] = [
        *((view.at[s.seq], s.seq, s.said.start, s.meaning, s) for s in statements),
        *(
            (times.to_micros(n.at), view.seq(n.id), 0, rules.meaning_of(n.text), None)
            for n in notes
        ),
    ]
    later: defaultdict[tuple[str | None, object], list[rules.Meaning]] = defaultdict(list)
    for *_, meaning, statement in sorted(timeline, key=lambda row: row[:3], reverse=True):
        speaker = statement.speaker if statement else None
        keys = [(speaker, key) for key in (*meaning.slots, *meaning.topic)]
        rivals = (rival for key in keys for rival in later[key][-_COMPARED:])
        if statement and not any(rules.replaces(rival, meaning) for rival in rivals):
            yield statement
        for key in keys:
            later[key].append(meaning)


def _has_note(view: View, state: NoteState, each: IndexedStatement, moment: int) -> bool:
    """Tell whether a note was made of a statement, and is either in the profile or retired."""
    for id in state.notes_by_source.get(view.ids[each.seq], ()):
        if state.entries[id].kind in _NOTE_KINDS or state.is_retired(id, moment):
            noted = rules.meaning_of(view.get(id).text)
            shared = set(noted.topic).intersection(each.meaning.topic)
            if noted.slots & each.meaning.slots or 2 * len(shared) > min(
                len(noted.topic), len(each.meaning.topic)
            ):
                return True
    return False
