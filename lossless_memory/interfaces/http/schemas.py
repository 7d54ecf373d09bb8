"""The bodies of requests and responses."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from lossless_memory import Hit, Note, Record, Supersession
from lossless_memory.adapter import record_fields, to_json

Strings = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class StrictModel(BaseModel):
    # A misspelt field must not pass for an absent one.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, given: object) -> object:
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return given


class NewMemory(StrictModel):
    content: str = Field(description="The note's text.")
    type: str = Field("fact", description="Its kind, such as preference or lesson.")
    tags: Strings = []
    sources: Strings = Field([], description="The ids of the records that it came from.")
    metadata: dict[str, Any] | None = None
    at: str | None = Field(None, description="When it became true. By default, now.")
    expires_at: str | None = None
    pinned: StrictBool | None = Field(None, description="Whether every context shows it.")
    key: str | None = Field(None, description="It supersedes the current note with this key.")


class NewConsolidation(StrictModel):
    source_ids: Strings = Field(description="The notes to replace.")
    content: str = Field(description="The text of the note that replaces them.")
    type: str = "lesson"
    tags: Strings | None = Field(None, description="By default, those of the sources.")
    reason: str = ""
    at: str | None = None


class NewSupersession(StrictModel):
    superseded_by: str | None = Field(None, description="The note that replaces it, if any.")
    statement: str | None = Field(None, description="Its words, if the id has several entries.")
    reason: str = ""
    at: str | None = None


class Sign(BaseModel):
    status: str


class Failure(BaseModel):
    error: str
    detail: str = Field(default_factory=lambda it: it["error"], description="lore's name for it.")


class Item(BaseModel):
    """A record. A message also has `role` and `conversation`."""

    model_config = ConfigDict(extra="allow")

    id: str
    type: str = Field(description="A note's kind, or else message, summary or source.")
    at: datetime
    content: str
    tags: list[str] = []
    flags: list[str] = Field([], description="Such as superseded, expired or stale.")
    sources: list[str] = []
    metadata: dict[str, Any] = {}
    created_at: datetime = Field(description="lore's name for `at`.")
    meta: dict[str, Any] = Field({}, description="lore's name for `metadata`.")

    @classmethod
    def of(cls, record: Record, **extra: Any) -> Self:
        fields = record_fields(record) | {"content": record.text, "sources": record.sources}
        if isinstance(record, Note):
            fields |= {"expires_at": record.expires_at, "pinned": record.pinned, "key": record.key}
            fields["metadata"] = fields["meta"] = record.metadata
        return cls.model_validate(fields | {"created_at": record.at} | extra)


class Consolidation(Item):
    superseded_count: int


class Found(Item):
    """A record that answers a query. Of a long one, `content` is the passage from `offset`."""

    scope: str
    score: float
    offset: int
    signals: dict[str, float]

    @classmethod
    def of_hit(cls, hit: Hit) -> Self:
        ranking = {"score": hit.score, "signals": hit.signals, "flags": hit.flags}
        return cls.of(hit.record, content=hit.text, offset=hit.start, scope=hit.scope, **ranking)


class Retrieval(BaseModel):
    memories: list[Found]
    count: int
    best_score: float
    attempted: dict[str, str] = Field(description="ok, empty or error, for each retriever.")
    errors: dict[str, str]
    filters: dict[str, Any]
    suggestions: list[str]
    formatted: str = Field(description="The memories as one text, if `format` asks for that.")


class Listing(BaseModel):
    memories: list[Item]
    total: int = Field(description="How many are on this page.")
    next_offset: int | None = Field(description="The offset of the next page, if there is one.")


class Event(BaseModel):
    id: str
    memory_id: str
    superseded_by: str | None
    restored: bool
    reason: str
    at: datetime
    ts: datetime = Field(description="lore's name for `at`.")

    @classmethod
    def of(cls, event: Supersession) -> Self:
        change = {"superseded_by": event.by, "restored": event.restored, "reason": event.reason}
        return cls.model_validate(record_fields(event) | change | {"ts": event.at})


class Chain(BaseModel):
    memory_id: str
    chain: list[Event] = Field(description="Its supersessions and restorations, oldest first.")
    events: list[Event] = Field(description="lore's name for `chain`.")


class Lineage(Chain):
    sources: list[Item] = Field(description="What it came from, then what it replaced.")
    metadata_sources: list[str] = Field(description="Ids that only its metadata names.")


def respond(
    body: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Write JSON as ASCII, which can carry a lone surrogate where UTF-8 cannot."""
    text = json.dumps(body, default=_jsonable, separators=(",", ":"))
    return Response(
        text, status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def _jsonable(value: BaseModel | datetime) -> object:
    return dict(value) if isinstance(value, BaseModel) else to_json(value)
