"""The changes that a dream can make: reading them from a reply, and finding the safe ones."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

import attrs

from lossless_memory.errors import ModelError
from lossless_memory.journal.records.notes import Note
from lossless_memory.models.llm import replies, reply_fields
from lossless_memory.synthesis import citations
from lossless_memory.text import validation
from lossless_memory.text.words import normalize

Action = Literal["remember", "merge", "supersede", "promote"]

_KEYS: Mapping[Action, tuple[str, ...]] = {
    "remember": ("notes", "facts", "memories", "remember", "items", "observations"),
    # Before merges, so that an outdated note is retired, and not merged with its successor.
    "supersede": ("supersede", "supersedes", "superseded", "supersessions", "contradictions"),
    "merge": ("merge", "merges", "duplicates", "consolidate", "consolidations"),
    "promote": ("promote", "promotions", "lessons", "lesson"),
}
_MIXED = ("changes", "actions", "operations", "plan")
_OTHER = ("entities", "relations")
_OLD = ("old", "id", "old_id", "target", "outdated", "superseded")
_NEW = ("new", "by", "new_id", "replacement", "superseded_by")
_KIND = re.compile(r"[a-z][a-z_ -]{0,30}")


@attrs.frozen(kw_only=True)
class Change:
    """One step of a dream: the note `id`, which says `text`, takes over from those it `replaces`.

    It is a new note if it has `sources`, and otherwise one that is there already.
    """

    action: Action
    text: str
    id: str = attrs.field(factory=lambda: Note(text="").id, eq=False)
    kind: str | None = None
    tags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    reason: str = ""
    at: datetime | None = None
    """When it came to hold, if that is before the dream."""

    def __str__(self) -> str:
        replaced = f" (replaces {', '.join(self.replaces)})" if self.replaces else ""
        return f"{self.action} {self.id}: {self.text!r}{replaced}"


class ProposedChanges(NamedTuple):
    """The changes in a reply, and a report on each of its entries that could not be read."""

    changes: list[Change]
    skipped: list[str]


def read_changes(reply: str) -> ProposedChanges:
    """Return what a reply proposes. If it has entries and none is usable, raise `ModelError`."""
    proposal = ProposedChanges([], [])
    for action, item in _items(replies.read_json(reply, _is_proposal)):
        if change := _change(action, item):
            proposal.changes.append(change)
        else:
            proposal.skipped.append(f"{action} {validation.brief(item)}: the entry is incomplete")
    if proposal.skipped and not proposal.changes:
        raise ModelError("No entry of the reply is complete.")
    return proposal


def _is_proposal(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, dict | str) for item in value)
    known = {
        *_MIXED,
        *_OTHER,
        *reply_fields.TEXT,
        *(key for keys in _KEYS.values() for key in keys),
    }
    return not value or not known.isdisjoint(key.lower() for key in value)


def _items(value: Any) -> Iterator[tuple[Action, Any]]:
    if isinstance(value, list) or reply_fields.text(value):
        value = {_MIXED[0]: value}
    for action, keys in _KEYS.items():
        yield from ((action, item) for item in _listed(reply_fields.field(value, keys)))
    for item in _listed(reply_fields.field(value, _MIXED)):
        named = reply_fields.text(item, ("action", "op", "type")).lower()
        yield next((action for action, keys in _KEYS.items() if named in keys), "remember"), item


def _listed(value: Any) -> list[Any]:
    """Return a field's entries. A bare word in a list's place, such as "none", is a bad one."""
    return [None] if value and not isinstance(value, list | dict) else reply_fields.listed(value)


def _change(action: Action, item: Any) -> Change | None:
    if not isinstance(item, dict):
        item = {"ids" if isinstance(item, list) else "text": item}
    reason, said = reply_fields.text(item, ("reason", "why")), reply_fields.text(item)
    ids = reply_fields.strings(item, (*reply_fields.IDS, "notes", "from")) or citations.cited(said)
    if action == "supersede":
        old, new = (
            reply_fields.strings(item, _OLD) or ids[:1],
            reply_fields.strings(item, _NEW) or ids[1:2],
        )
        if old:  # With no successor it is turned down later, and the reply's other changes stand.
            return Change(action=action, id=(new or old)[0], text="", replaces=old, reason=reason)
    elif (text := citations.keep_only(said)) or (action == "merge" and ids):
        kind = reply_fields.text(item, ("kind", "category", "type")).lower()
        return Change(
            action=action,
            text=text,
            kind=kind if _KIND.fullmatch(kind) else None,
            tags=reply_fields.strings(item, ("tags",)),
            sources=ids,
            replaces=() if action == "remember" else ids,
            reason=reason,
        )
    return None


def normalized(text: str) -> str:
    """Return what two texts share if they differ only in spacing, capitals or a full stop.

    Case is kept where it may carry meaning, as in `mW` or a path, and so is the layout of code.
    """
    text = normalize("NFC", text).strip().rstrip(".!。").rstrip()
    if "\n" in text:
        return text
    words = (text.lower() if text.isupper() else text).split()
    plain = (re.fullmatch(r"[^\W\d_]+(?:['’]\w+)?,?", word) and word[1:] for word in words)
    return " ".join(
        word.lower() if rest is not None and rest == rest.lower() else word
        for word, rest in zip(words, plain, strict=True)
    )


def safe_merges(notes: Iterable[Note]) -> Iterator[Change]:
    """Yield a merge for each group of notes that say the very same."""
    groups = defaultdict(list)
    for note in notes:
        if note.expires_at is None:
            groups[normalized(note.text), note.kind, json.dumps(note.metadata)].append(note)
    for first, *others in groups.values():
        if others:
            ids = (first.id, *(note.id for note in others))
            reason = "They say the same."
            yield Change(action="merge", text=first.text, sources=ids, replaces=ids, reason=reason)
