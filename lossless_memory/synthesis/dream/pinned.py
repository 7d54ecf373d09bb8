"""Finding the pinned notes that newer words contradict. A dream reports them, and changes none."""

from collections.abc import Iterator

from lossless_memory.facts.notes import state
from lossless_memory.facts.profile import entries_in
from lossless_memory.facts.statements import rules
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View


def contradicted(journal: Journal, view: View) -> Iterator[tuple[Note, str]]:
    """Yield each pinned note that a later entry of the profile speaks against, with a report."""
    pinned = state.pinned(view, journal.now())
    entries = entries_in(journal, view) if pinned else ()
    meanings = [(entry, rules.meaning_of(entry.text)) for entry in entries]
    for note in pinned:
        old = rules.meaning_of(note.text)
        against = [e for e, new in meanings if e.at > note.at and rules.contradicts(new, old)]
        if newest := max(against, key=lambda entry: entry.at, default=None):
            yield note, report(note, newest.id, newest.text)


def report(note: Note, newer_id: str, newer_text: str) -> str:
    return (
        f"supersede {note.text[:80]!r}: the pinned note {note.id} is contradicted by {newer_id}, "
        f"{newer_text[:200]!r}. If it no longer holds, supersede or unpin it yourself."
    )
