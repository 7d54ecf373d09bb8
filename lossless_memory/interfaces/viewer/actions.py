"""What each form does. A function returns the address to go to afterwards."""

from collections.abc import Callable

from lossless_memory import Conflict, InvalidInput, Note, ProfileEntry
from lossless_memory.adapter import times
from lossless_memory.interfaces.viewer.pages import forgetting
from lossless_memory.interfaces.viewer.pages.records import holds, passage
from lossless_memory.interfaces.viewer.visit import Visit

_KEPT_BY_PINNING = ("kind", "tags", "sources", "metadata", "expires_at", "key")


def add(visit: Visit) -> str:
    started = times.now()
    note = visit.memory.remember(
        visit.text("text") or "",
        kind=visit.text("kind") or "fact",
        pinned=True if visit.text("pinned") else None,
    )
    if note.recorded_at < started:
        return visit.link("/record", id=note.id, done="known")
    return visit.link("/notes", done="added")


def correct(visit: Visit) -> str:
    """Store the new text as a note in place of a note or a statement, which stays in history."""
    old, text = _statement(visit) or _current_note(visit), visit.text("text") or ""
    if text.strip() in (old.text.strip(), str(old).strip()):
        raise InvalidInput("That is what it says already. Change its words.")
    target = old if isinstance(old, ProfileEntry) else old.id
    new = visit.memory.correct(target, text, reason="Corrected in the viewer")
    return visit.link("/record", id=new.id, done="corrected")


def pin(visit: Visit) -> str:
    note, pinned = _current_note(visit), bool(visit.text("pinned"))
    kept = {name: getattr(note, name) for name in _KEPT_BY_PINNING}
    stored = visit.memory.remember(note.text, pinned=pinned, **kept)
    return visit.link("/record", id=stored.id, done="pinned" if pinned else "unpinned")


def retire(visit: Visit) -> str:
    target = _statement(visit) or visit.fields.get("id", "")
    retired = visit.memory.supersede(target, reason="Retired in the viewer")
    return visit.link("/record", id=retired.target, done="retired")


def restore(visit: Visit) -> str:
    """Restore a record, or the statement that the supersession with this id retired."""
    restored = visit.memory.restore(visit.fields.get("id", ""))
    return visit.link("/record", id=restored.target, done="restored")


def forget(visit: Visit) -> str:
    """Forget what the preview showed. If that has changed since, show the new preview instead."""
    previewed = visit.text("preview")
    plan = forgetting.erase(visit, dry_run=True)
    if plan.ids and forgetting.digest(plan) != previewed:
        return visit.here(preview=None, form_key=None, once=None, done="changed")
    receipt = forgetting.erase(visit, dry_run=False)  # With nothing left, it ends a cut-off purge.
    if not receipt.ids:
        return visit.link("/", done="gone")
    return visit.link("/", done="forgotten" if forgetting.digest(receipt) == previewed else "raced")


ACTIONS: dict[str, Callable[[Visit], str]] = {
    f"/{action.__name__}": action for action in (add, correct, pin, retire, restore, forget)
}


def _statement(visit: Visit) -> ProfileEntry | None:
    """Return the entry of the profile that a form names by its message and its `start` there."""
    if visit.text("start") is None:
        return None
    id = visit.fields.get("id", "")
    quoted = passage(visit, visit.memory.get(id))
    if quoted:
        return quoted
    place = id, visit.number("start", 0, least=0)
    for entry in visit.memory.profile():
        if (entry.id, entry.start) == place:
            return entry
    raise Conflict("That statement is no longer in the profile. Open its message to see why.")


def _current_note(visit: Visit) -> Note:
    note = visit.memory.get(visit.fields.get("id", ""))
    if not isinstance(note, Note):
        raise InvalidInput(f"{note.id} is a {note.type}, and only a note can be changed.")
    if not holds(note):
        raise Conflict("This note no longer holds. Open the one that replaced it, or restore it.")
    return note
