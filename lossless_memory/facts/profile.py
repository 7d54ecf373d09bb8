"""What is known about the user: their profile and preference notes, and their own statements."""

import math
from collections.abc import Sequence
from datetime import datetime

from lossless_memory.facts.entries import ProfileEntry, fitting
from lossless_memory.facts.notes.state import NoteState
from lossless_memory.facts.provenance import expand
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.protocols import CountTokens
from lossless_memory.text import times, validation

_CHARS_PER_TOKEN = 6  # Generous, so that a ranking does not end before the budget does.

# The ranking loads numpy, so each function imports it when it is called.


def profile(
    journal: Journal, shared: Sequence[Journal], budget: int | None, count: CountTokens
) -> list[ProfileEntry]:
    """Return the notes and the likely statements, oldest first: all, or the weightiest that fit."""
    from lossless_memory.facts.ranking import Ranking
    from lossless_memory.facts.statements.index import StatementIndex

    if budget is not None:
        validation.integer(budget, "budget", least=0)
    with StatementIndex.read(journal) as (view, _):
        own = Ranking(view, journal.now()).statements(_chars(budget))
    ranked = _merged(own, _notes_of(shared, budget))
    return fitting(ranked, budget, lambda entry: count(str(entry)))


def ranked_entries(
    journal: Journal, shared: Sequence[Journal] = (), tokens: int = 4_000
) -> Sequence[ProfileEntry]:
    """Return what a request may hold, the weightiest first: enough to fill `tokens`.

    Each statement comes with the words around it, and after what changes it or marks it as play,
    so any first part is safe to send. Less likely statements follow the profile's own.
    """
    from lossless_memory.facts.ranking import CachedQuotes
    from lossless_memory.facts.statements.index import StatementIndex

    with StatementIndex.read(journal, hurry=True) as (view, _):
        own = view.attach(CachedQuotes, CachedQuotes).get(view, journal.now(), _chars(tokens))
    return _merged(own, _notes_of(shared, tokens))


def lacking(journal: Journal) -> str | None:
    """Say what `ranked_entries` leaves unread of a long backlog, if anything."""
    from lossless_memory.facts.statements.index import StatementIndex

    with StatementIndex.read(journal, hurry=True) as (_, index):
        unread = index.unread
    if not unread:
        return None
    return (
        f"The profile lacks what was said in {unread:,} older records, which are being read. To "
        "wait for that, call profile() or embed_pending()."
    )


def retired_statements(view: View, message: Message, now: datetime) -> list[str]:
    """Return the parts of a message that were superseded: single statements, or all of it."""
    state, moment = view.project(NoteState), times.to_micros(now)
    if state.superseded(message.id, moment):
        return [message.text]
    return [message.text[start:end] for start, end in state.retired_spans(message.id, moment)]


def _merged(own: list[ProfileEntry], others: list[ProfileEntry]) -> list[ProfileEntry]:
    """Entries that belong together share one weight, so a stable sort keeps them in order."""
    return sorted([*own, *others], key=lambda entry: -entry.weight) if others else own


def _notes_of(shared: Sequence[Journal], tokens: int | None) -> list[ProfileEntry]:
    """Return the notes of shared scopes, but none made of a message: anyone may have said that."""
    from lossless_memory.facts.ranking import note_entries, up_to

    found = []
    for journal in shared:
        with journal.read() as view:
            entries = note_entries(view, journal.now())
            notes = (entry for entry in entries if not expand(view, entry.id))
            found += up_to(notes, _chars(tokens))
    return found


def _chars(tokens: int | None) -> float:
    return math.inf if tokens is None else _CHARS_PER_TOKEN * tokens + 2_000
