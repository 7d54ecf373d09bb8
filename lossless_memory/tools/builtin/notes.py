"""Tools that keep notes, replace them and trace them."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import Annotated

from lossless_memory.adapter import Json, pick_statement, record_fields, times
from lossless_memory.api import ProfileEntry, Record, Supersession
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.builtin.recall import NOTE_KINDS, Tags, Type
from lossless_memory.tools.paging import PASSAGE_CHARS, SNIPPET_CHARS, Snippet, with_scope
from lossless_memory.tools.tool import Binding, Limit, Metadata, Offset, ToolGroup

MemoryId = Annotated[str, Arg("Its id.", ("id",))]
Content = Annotated[str, Arg("One statement, with full names and dates.", ("text",))]
NoteType = Annotated[
    str,
    Arg("fact, preference, profile, goal, event, lesson or skill.", ("kind",), usual=NOTE_KINDS),
]
Reason = Annotated[str, Arg("Why.")]
tools = ToolGroup()


@tools.add("writes")
def remember(
    bound: Binding,
    content: Content,
    type: NoteType = "fact",
    tags: Annotated[Sequence[str], Arg("Labels.", ("tag",))] = (),
    sources: Annotated[Sequence[str], Arg("Ids of its evidence.", ("source_ids",))] = (),
    at: Annotated[datetime | None, Arg("Since when it holds (ISO 8601).", ("date",))] = None,
    key: Annotated[str | None, Arg("Names a value that changes: replaces its last note.")] = None,
) -> Json:
    """Save a lasting preference, decision, fact or lesson. If it replaces a note that has no key,
    call supersede next.
    """
    if key and at and at.time() == time.min and times.now() - timedelta(days=1) < at <= times.now():
        at = None  # Today's date. As midnight, it would lose to a value from earlier today.
    note = bound.memory.remember(content, kind=type, tags=tags, sources=sources, at=at, key=key)
    return record_fields(note)


@tools.add("reads")
def profile(bound: Binding, offset: Offset = 0) -> Json:
    """Who the user is and how they want answers. Read it before giving advice."""
    entries = bound.memory.profile()[::-1]
    return bound.pager.listing("results", entries, _entry, offset, len(entries), total=len(entries))


@tools.add("reads")
def list_memories(
    bound: Binding,
    type: Type = None,
    tags: Tags = (),
    where: Metadata = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the current notes, newest first."""
    return _notes(bound, {"kinds": type, "tags": tags, "where": where}, offset, limit)


@tools.add("reads")
def list_at_time(
    bound: Binding,
    at: Annotated[datetime, Arg("ISO 8601 time.", ("as_of", "time", "timestamp"))],
    type: Type = None,
    tags: Tags = (),
    where: Metadata = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the notes that held at a past time."""
    filters = {"as_of": at, "kinds": type, "tags": tags, "where": where}
    return _notes(bound, filters, offset, limit, at=at)


@tools.add("reads")
def recent_activity(
    bound: Binding,
    hours: Annotated[
        float | None, Arg("How far back.", least=0, most=1_000_000, clamp=True)
    ] = None,
    type: Type = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the latest messages and notes, to pick up where the last session stopped."""
    since = None if hours is None else times.now() - timedelta(hours=hours)
    most = offset + limit + 1
    records = bound.gather(lambda m: m.activity(since=since, kinds=type, limit=most), _newest_first)
    return bound.pager.listing("results", records, with_scope(snippet), offset, limit)


@tools.add("writes")
def supersede(
    bound: Binding,
    memory_id: MemoryId,
    superseded_by: Annotated[str | None, Arg("Its replacement's id.", ("by",))] = None,
    reason: Reason = "",
    statement: Annotated[str | None, Arg("Its words, if the id has several entries.")] = None,
) -> Json:
    """Mark a note or profile entry as no longer true. Remember its replacement first."""
    retired = pick_statement(bound.memory, memory_id, statement)
    return _event(bound.memory.supersede(retired, superseded_by, reason=reason))


@tools.add("reads")
def supersession_chain(
    bound: Binding, memory_id: MemoryId, limit: Limit = 50, offset: Offset = 0
) -> Json:
    """List when and why a note was superseded or restored."""
    traced = bound.memory.provenance(memory_id)
    head = {"memory_id": memory_id, "total": len(traced.chain)}
    return bound.pager.listing("chain", traced.chain, _event, offset, limit, **head)


@tools.add("writes")
def consolidate_memories(
    bound: Binding,
    source_ids: Annotated[Sequence[str], Arg("The notes to merge.", ("ids", "sources"))],
    content: Content,
    type: NoteType = "lesson",
    reason: Reason = "",
) -> Json:
    """Replace overlapping notes with one that you write."""
    note = bound.memory.consolidate(source_ids, content, kind=type, reason=reason)
    return record_fields(note) | {"superseded_count": len(note.sources)}


@tools.add("reads")
def provenance(bound: Binding, memory_id: MemoryId, limit: Limit = 20, offset: Offset = 0) -> Json:
    """Show what a note or summary came from, and what became of it."""
    traced = bound.memory.provenance(memory_id)
    head = {
        "memory_id": memory_id,
        "chain": list(map(_event, traced.chain)),
        "metadata_sources": traced.metadata_sources,
        "total": len(traced.sources),
    }
    return bound.pager.listing("sources", traced.sources, _passage, offset, limit, **head)


@tools.add("erases")
def forget(
    bound: Binding,
    memory_id: Annotated[str, Arg("The id of a note, a message or a source.", ("id",))],
    dry_run: Annotated[bool, Arg("Only report what would be erased.")] = False,
    echoes: Annotated[bool, Arg("Also erase the messages and notes that repeat it.")] = False,
) -> Json:
    """Erase a record for good, with every summary, note and synthesis derived from it. It cannot
    be undone: use it only when the user asks for that. To forget a fact, pass echoes=true, or
    replies that repeat it stay. For what is merely out of date, use supersede.
    """
    receipt = bound.memory.forget(memory_id, echoes=echoes, dry_run=dry_run)
    key = "would_forget" if dry_run else "forgotten"
    answer: Json = {key: receipt.counts, "ids": receipt.ids, "echoes": receipt.echoes}
    if receipt.echoes:
        remedy = "pass echoes=true" if dry_run else "forget each by its id"
        answer["hint"] = f"The echoes seem to repeat it, and stay. If they should go too, {remedy}."
    if receipt.related:
        answer["related"] = receipt.related
        answer["related_hint"] = "These are alike, and stay. They may hold another fact: read them."
    return answer | {"out_of_reach": receipt.out_of_reach}


def _notes(bound: Binding, filters: Json, offset: int, limit: int, **head: object) -> Json:
    notes = bound.gather(lambda memory: memory.notes(**filters, newest_first=True), _newest_first)
    head["total"] = len(notes)
    return bound.pager.listing("results", notes, with_scope(_passage), offset, limit, **head)


def _newest_first(record: Record) -> float:
    return -record.at.timestamp()


def snippet(record: Record) -> Snippet:
    return Snippet(record, chars=SNIPPET_CHARS)


def _passage(record: Record) -> Snippet:
    return Snippet(record, chars=PASSAGE_CHARS)


def _entry(entry: ProfileEntry) -> Json:
    fields = {"id": entry.id, "kind": entry.kind, "at": entry.at, "sources": entry.sources}
    return fields | {"scope": entry.scope, "content": str(entry)}


def _event(event: Supersession) -> Json:
    return record_fields(event) | {"superseded_by": event.by, "reason": event.reason}
