"""The part of `Memory` that tools use. It has no way to reach another scope."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, Protocol

from lossless_memory.conversation.conversation import Conversation
from lossless_memory.entities.results import Entity, Graph
from lossless_memory.journal.erasure import Receipt
from lossless_memory.notes.provenance import Provenance
from lossless_memory.recall.results import Match, Recall
from lossless_memory.records.base import Record
from lossless_memory.records.notes import Note, Supersession
from lossless_memory.records.synthesis import Synthesis


class Diagnosis(Protocol):
    @property
    def problems(self) -> Sequence[str]: ...


class Facade(Protocol):
    def conversation(self, id: str) -> Conversation: ...

    def conversations(self) -> list[str]: ...

    def get(self, id: str) -> Record: ...

    def recall(
        self,
        query: str,
        *,
        k: int = ...,
        min_score: float = ...,
        mode: Literal["hybrid", "full_text", "semantic"] = ...,
        conversation: str | None = ...,
        kinds: str | Iterable[str] | None = ...,
        tags: Iterable[str] | None = ...,
        role: str | None = ...,
        since: datetime | None = ...,
        until: datetime | None = ...,
    ) -> Recall: ...

    def grep(
        self,
        pattern: str,
        *,
        regex: bool,
        ignore_case: bool,
        conversation: str | None,
        kinds: Iterable[str],
        role: str | None,
        since: datetime | None,
        until: datetime | None,
    ) -> list[Match]: ...

    def activity(
        self, *, since: datetime | None, kinds: str | None, limit: int
    ) -> list[Record]: ...

    def provenance(self, id: str) -> Provenance: ...

    def remember(
        self, text: str, *, kind: str, tags: Iterable[str], sources: Iterable[str]
    ) -> Note: ...

    def notes(
        self, *, as_of: datetime | None, kinds: str | None, tags: Iterable[str], newest_first: bool
    ) -> list[Note]: ...

    def supersede(self, id: str, by: str | None, *, reason: str) -> Supersession: ...

    def consolidate(
        self, source_ids: Iterable[str], text: str, *, kind: str, reason: str
    ) -> Note: ...

    def entities(
        self, query: str | None, *, match: Literal["part", "prefix", "exact"], type: str | None
    ) -> list[Entity]: ...

    def entity(self, name: str, *, limit: int) -> Entity: ...

    def topics(
        self, *, since: datetime | None, until: datetime | None, limit: int
    ) -> list[Entity]: ...

    def graph(self, name: str, *, depth: int, limit: int) -> Graph: ...

    def synthesize(
        self,
        *,
        around: str | datetime | None = ...,
        hours: float = ...,
        since: datetime | None = ...,
        until: datetime | None = ...,
        period: str | None = ...,
        timezone: str = ...,
        query: str | None = ...,
        k: int = ...,
        ids: Iterable[str] | None = ...,
        conversation: str | None = ...,
        question: str | None = ...,
    ) -> Synthesis: ...

    def forget(self, *ids: str, dry_run: bool) -> Receipt: ...

    def status(self) -> object: ...

    def doctor(self) -> Diagnosis: ...
