"""The reply that `dream` asks a model for. Nothing in it is trusted: see `vetting`."""

import attrs

from lossless_memory.errors import Conflict


@attrs.frozen
class NewNote:
    """`replaces` has the ids of notes, or of messages whose notes it makes untrue."""

    text: str = ""
    kind: str = ""
    sources: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()


@attrs.frozen
class Outdated:
    """The note `old` no longer holds, because of `new`, a note or a message."""

    old: str = ""
    new: str = ""
    reason: str = ""


@attrs.frozen
class Group:
    """Notes to merge into `text`, or to draw the lesson `text` from."""

    ids: tuple[str, ...] = ()
    text: str = ""


@attrs.frozen
class Strike:
    """The words `quote` of the message `id` are play, or someone else's."""

    id: str = ""
    quote: str = ""
    reason: str = ""


@attrs.frozen
class Proposal:
    notes: tuple[NewNote, ...] = ()
    strike: tuple[Strike, ...] = ()
    supersede: tuple[Outdated, ...] = ()
    merge: tuple[Group, ...] = ()
    promote: tuple[Group, ...] = ()


def complete(text: str) -> str:
    """Return a field that says something. A weak model writes "..." or leaves a field out."""
    if not any(char.isalnum() for char in text):
        raise Conflict("the entry is incomplete")
    return text
