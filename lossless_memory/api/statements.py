"""Naming one statement of a message, for interfaces that pass ids and not objects."""

from lossless_memory.api.scope import Scope
from lossless_memory.errors import InvalidInput
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records.conversation import Message
from lossless_memory.text import validation

_MOST_LISTED = 5


def pick_statement(memory: Scope, id: str, words: str | None) -> str | ProfileEntry:
    """Return the profile's entry from the record `id` that holds `words`.

    With no words it returns `id`, unless that would retire several statements at once.
    """
    if words is None and not id.startswith(f"{Message.prefix}_"):
        return id
    entries = [entry for entry in memory.profile() if entry.id == id]
    if words is None and len(entries) < 2:
        return id
    matching = [entry for entry in entries if (words or "").casefold() in entry.text.casefold()]
    if len(matching) == 1:
        return matching[0]
    if not entries:
        raise InvalidInput(f"The profile has no statement from {validation.brief(id)}.")
    choices = "; ".join(validation.brief(entry.text) for entry in entries[:_MOST_LISTED])
    raise InvalidInput(f"Quote words from exactly one statement of {id}. It has: {choices}.")
