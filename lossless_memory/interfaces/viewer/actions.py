"""What each form does. A function returns the address to go to afterwards."""

from collections.abc import Callable
from typing import Any

from lossless_memory import Conflict, InvalidInput, Note
from lossless_memory.interfaces.viewer import forgetting
from lossless_memory.interfaces.viewer.visit import Visit


def add(visit: Visit) -> str:
    visit.memory.remember(
        visit.text("text") or "",
        kind=visit.text("kind") or "fact",
        pinned=True if visit.text("pinned") else None,
    )
    return visit.link("/notes", done="added")


def correct(visit: Visit) -> str:
    """Store the new text as a note that supersedes the old one, which stays in its history."""
    old, text = _current_note(visit), visit.text("text") or ""
    new = visit.memory.remember(text, pinned=old.pinned or None, **_fields(old))
    if new.id == old.id:
        raise InvalidInput("That is what the note says already. Change its words.")
    if old.key is None:  # A note under a key supersedes the last one by itself.
        visit.memory.supersede(old.id, new.id, reason="Corrected in the viewer")
    return visit.link("/record", id=new.id, done="corrected")


def pin(visit: Visit) -> str:
    note, pinned = _current_note(visit), bool(visit.text("pinned"))
    stored = visit.memory.remember(note.text, pinned=pinned, sources=note.sources, **_fields(note))
    return visit.link("/record", id=stored.id, done="pinned" if pinned else "unpinned")


def retire(visit: Visit) -> str:
    retired = visit.memory.supersede(visit.fields.get("id", ""), reason="Retired in the viewer")
    return visit.link("/record", id=retired.target, done="retired")


def restore(visit: Visit) -> str:
    restored = visit.memory.restore(visit.fields.get("id", ""))
    return visit.link("/record", id=restored.target, done="restored")


def forget(visit: Visit) -> str:
    """Forget what the preview showed. If that has changed since, show the new preview instead."""
    if forgetting.digest(forgetting.forget(visit, dry_run=True)) != visit.text("preview"):
        return visit.here(preview=None, form_key=None, done="changed")
    forgetting.forget(visit, dry_run=False)
    return visit.link("/", done="forgotten")


ACTIONS: dict[str, Callable[[Visit], str]] = {
    f"/{action.__name__}": action for action in (add, correct, pin, retire, restore, forget)
}


def _fields(note: Note) -> dict[str, Any]:
    """Return what a new version of a note keeps."""
    return {name: getattr(note, name) for name in ("kind", "tags", "metadata", "expires_at", "key")}


def _current_note(visit: Visit) -> Note:
    note = visit.memory.get(visit.fields.get("id", ""))
    if not isinstance(note, Note):
        raise InvalidInput(f"{note.id} is a {note.type}, and only a note can be changed.")
    if {"superseded", "expired"}.intersection(note.flags):
        raise Conflict("This note no longer holds. Open the one that replaced it, or restore it.")
    return note
