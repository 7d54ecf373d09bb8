"""Fitting the pinned notes into a context that has no room for them whole."""

from collections.abc import Callable

import attrs

from lossless_memory.notes.keys import keyed
from lossless_memory.records.notes import Note

_SHORTEST = 60  # Characters.


def shortened(notes: list[Note], tokens: int, cost: Callable[[list[Note]], int]) -> list[Note]:
    """Cut the longest notes until all fit `tokens`, or none can be shorter. None is left out."""
    width = max((len(keyed(note)) for note in notes), default=0)
    shown = notes
    while width > _SHORTEST and cost(shown) > tokens:
        width = max(width * 2 // 3, _SHORTEST)
        shown = [_excerpt(note, width) for note in notes]
    return shown


def _excerpt(note: Note, width: int) -> Note:
    whole = keyed(note)
    text = f"{whole[:width]}… (the rest is in {note.id})"
    # An id takes many tokens, so a cut pays only if it saves much more than the id's length.
    return attrs.evolve(note, text=text, key=None) if len(whole) > len(text) + _SHORTEST else note
