"""The routes for notes and recall. They are plain functions, so each runs on a worker thread."""

import inspect
import re
from collections.abc import Iterator
from datetime import datetime
from html import escape
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_type_hints

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field, create_model

from lossless_memory import Memory, Recall
from lossless_memory.adapter import dump_lines, parse_where, pick_statement
from lossless_memory.interfaces.http import failures, schemas
from lossless_memory.interfaces.http.schemas import Event, Item, respond

reading = APIRouter(prefix="/v1")
writing = APIRouter(prefix="/v1")

_DUMP_TYPE = "application/x-ndjson"
_CHUNK_BYTES = 256 * 1024


async def _memory(request: Request) -> Memory:
    memory: Memory = request.state.memory
    return memory


def _with_plus(time: str) -> str:
    """A query string turns the + of an offset into a space, unless the client escaped it."""
    return re.sub(r"(?<=\d)(T[\d:.]+) (?=\d\d)", r"\1+", time)


ScopedMemory = Annotated[Memory, Depends(_memory)]
_Time = Annotated[str, AfterValidator(_with_plus)]


class _Filters(schemas.StrictModel):
    type: list[str] = Field([], description="Record types or notes' kinds: any of them.")
    tags: list[str] = Field([], description="A note must have them all.")
    since: _Time | None = Field(None, description="From this time on.")
    until: _Time | None = Field(None, description="Before this time.")
    where: list[str] = Field([], description="Metadata to match: KEY=VALUE, or a JSON object.")


class _SearchInOurNames(_Filters):
    query: str
    limit: int = Field(10, ge=1, le=1_000)
    format: Literal["xml", "markdown", "raw"] | None = Field(None, description="For `formatted`.")


def _other_recall_options() -> dict[str, Any]:
    """Return the type and default of each option of `Memory.recall` that keeps its name here."""
    hints, options = get_type_hints(Memory.recall), {}
    for name, parameter in inspect.signature(Memory.recall).parameters.items():
        if name not in ("self", "k", "kinds", *_SearchInOurNames.model_fields):
            is_time = datetime in get_args(hints[name])
            options[name] = (_Time | None if is_time else hints[name], parameter.default)
    return options


if TYPE_CHECKING:
    _Search = _SearchInOurNames
else:
    _Search = create_model("_Search", __base__=_SearchInOurNames, **_other_recall_options())


class _Page(_Filters):
    include_retired: bool = Field(False, description="Add superseded and expired notes.")
    limit: int = Field(50, ge=1, le=1_000)
    offset: int = Field(0, ge=0)


class _PageAt(_Page):
    at: _Time = Field(description="A date or a time, in ISO 8601.")


@reading.get("/retrieve", response_model=schemas.Retrieval)
def retrieve(memory: ScopedMemory, search: Annotated[_Search, Query()]) -> Response:
    """Return the notes, messages, summaries and sources that best answer a query.

    The options are those of `Memory.recall`, with `limit` for `k` and `type` for `kinds`.
    """
    options = {name: x for name, x in search if name not in ("query", "limit", "type", "format")}
    options["where"] = parse_where(search.where)
    found = memory.recall(search.query, k=search.limit, kinds=search.type, **options)
    errors = failures.for_client(found.errors)
    if set(found.attempted.values()) == {"error"}:
        causes = " ".join(f"{name}: {why}" for name, why in errors.items())
        return failures.failure(503, f"Every retriever failed. {causes}")
    retrieval = schemas.Retrieval(
        memories=list(map(schemas.Found.of_hit, found)),
        count=len(found),
        best_score=found.best_score,
        attempted=dict(found.attempted),
        errors=errors,
        filters=dict(found.filters),
        suggestions=list(found.suggestions),
        formatted=_formatted(found, search.format),
    )
    return respond(retrieval)


@reading.get("/memories", response_model=schemas.Listing)
def list_memories(memory: ScopedMemory, page: Annotated[_Page, Query()]) -> Response:
    """List the current notes, newest first."""
    return _listing(memory, page, None)


@reading.get("/memories/at_time", response_model=schemas.Listing)
def list_at_time(memory: ScopedMemory, page: Annotated[_PageAt, Query()]) -> Response:
    """List the notes that held at a moment, newest first."""
    return _listing(memory, page, page.at)


@reading.get("/memories/{id}", response_model=Item)
def get_memory(memory: ScopedMemory, id: str) -> Response:
    """Return a note, superseded or not, or any other record."""
    return respond(Item.of(memory.get(id)))


@reading.get("/memories/{id}/provenance", response_model=schemas.Lineage)
def provenance(memory: ScopedMemory, id: str) -> Response:
    """Return what a record came from or replaced, and what became of it."""
    traced = memory.provenance(id)
    events = list(map(Event.of, traced.chain))
    lineage = schemas.Lineage(
        memory_id=id,
        sources=[Item.of(source, memory_id=source.id) for source in traced.sources],
        chain=events,
        events=events,
        metadata_sources=list(traced.metadata_sources),
    )
    return respond(lineage)


@reading.get("/memories/{id}/supersession-chain", response_model=schemas.Chain)
def supersession_chain(memory: ScopedMemory, id: str) -> Response:
    """Return when a note was superseded or restored, by what and why."""
    events = list(map(Event.of, memory.provenance(id).chain))
    return respond(schemas.Chain(memory_id=id, chain=events, events=events))


@reading.get("/export", response_class=Response, responses={200: {"content": {_DUMP_TYPE: {}}}})
def export(memory: ScopedMemory) -> Response:
    """Stream the scope in the dump format, which `lossless-memory restore` reads."""
    chunks = _chunks(dump_lines(memory))
    first = next(chunks)  # Read before the response starts, so that a failure gets its status.
    return StreamingResponse(chain([first], chunks), 200, {"Cache-Control": "no-store"}, _DUMP_TYPE)


@writing.post("/memories", response_model=Item, status_code=201)
def create_memory(memory: ScopedMemory, new: schemas.NewMemory) -> Response:
    """Store a note. The text of a current note returns that note, so a retry is safe."""
    options = {name: value for name, value in new if name not in ("content", "type")}
    return respond(Item.of(memory.remember(new.content, kind=new.type, **options)), 201)


@writing.post("/memories/consolidate", response_model=schemas.Consolidation, status_code=201)
def consolidate(memory: ScopedMemory, new: schemas.NewConsolidation) -> Response:
    """Store a note and supersede its sources by it, all or nothing. A missing source is a 404."""
    note = memory.consolidate(
        new.source_ids, new.content, kind=new.type, reason=new.reason, at=new.at, tags=new.tags
    )
    return respond(schemas.Consolidation.of(note, superseded_count=len(note.sources)), 201)


@writing.post("/memories/{id}/supersede", response_model=Event)
def supersede(
    memory: ScopedMemory, id: str, new: schemas.NewSupersession | None = None
) -> Response:
    """Retire a note or an entry of the profile, for another or for none. A cycle is a 409."""
    new = new or schemas.NewSupersession.model_validate({})
    retired = pick_statement(memory, id, new.statement)
    event = memory.supersede(retired, new.superseded_by, reason=new.reason, at=new.at)
    return respond(Event.of(event))


def _chunks(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Join lines, since each chunk costs a trip to a worker thread."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _formatted(found: Recall, format: str | None) -> str:
    if format == "xml" and found:
        lines = [f'<memory id="{hit.id}">{escape(hit.text, quote=False)}</memory>' for hit in found]
        return "\n".join(["<memories>", *lines, "</memories>"])
    bullet = "- " if format == "markdown" else ""
    return "\n".join(bullet + " ".join(hit.text.split()) for hit in found) if format else ""


def _listing(memory: Memory, page: _Page, at: str | None) -> Response:
    notes = memory.notes(
        as_of=at,
        kinds=page.type,
        tags=page.tags,
        since=page.since,
        until=page.until,
        where=parse_where(page.where),
        include_retired=page.include_retired,
        newest_first=True,
        limit=page.limit + 1,
        offset=page.offset,
    )
    more = page.offset + page.limit if len(notes) > page.limit else None
    items = list(map(Item.of, notes[: page.limit]))
    return respond(schemas.Listing(memories=items, total=len(items), next_offset=more))
