"""What was said, and what stands in for it."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import attrs

from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.messages import content, formats, pieces, streams
from lossless_memory.messages.formats.neutral import Result
from lossless_memory.text import validation

EXTRACTIVE = "extractive"
"""The `model` of a summary that no model wrote, and that quotes its sources."""


@attrs.frozen(kw_only=True)
class Message(Record):
    """One message, with `raw` exactly as it was given. `parent` is the message it followed.

    `metadata` is what an agent's log says about it: `folder`, `branch`, `subagent`, `headless`, and
    an `origin` of "meta", "summary", "script" or "delegation" if a program wrote it for the user.
    """

    type = "message"
    prefix = "msg"
    _traits = Trait.CONTENT | Trait.RECALLABLE | Trait.ACTIVITY | Trait.SOURCELESS

    conversation: str
    raw: dict[str, Any] = attrs.field(hash=False, repr=validation.brief)
    parent: str | None = None
    external_id: str | None = None
    metadata: Mapping[str, Any] = attrs.field(factory=dict, hash=False, repr=False)

    @cached_property
    def text(self) -> str:
        """The words. A streamed chunk that finishes a word has that word's start too."""
        return f"{self.metadata.get(streams.WORD_START, '')}{content.readable(self.raw)}"

    @property
    def role(self) -> str:
        return formats.role(self.raw)

    @cached_property
    def author(self) -> str:
        """The role, except "tool" for a tool's result and "system" for what a host wrote."""
        if "origin" in self.metadata:
            return "system"
        if self.role != "user" or isinstance(self.raw.get("content"), str):
            return self.role
        parts = content.parts(self.raw)
        return "tool" if parts and all(isinstance(part, Result) for part in parts) else "user"

    @property
    def speaker(self) -> str:
        """The message's `name` if it has one, and otherwise its author."""
        name = self.raw.get("name") if "call_id" not in self.raw else None  # That is a tool's.
        return str(name or self.author)

    def _tombstone_fields(self) -> Mapping[str, Any]:
        return {
            "conversation": self.conversation,
            "parent": self.parent,
            "external_id": self.external_id,
            "role": self.role,
            "fingerprint": content.fingerprint(content.signature(self.raw), salt=self.id),
            "pieces": [
                (len(piece), content.fingerprint(piece, salt=self.id))
                for piece in pieces.pieces(self.raw)
            ],
        }


@attrs.frozen(kw_only=True)
class Summary(Record):
    """Stands in for its sources in a context; they stay in the journal.

    A leaf, at depth 0, summarizes messages. It covers `messages` originals, said from `since` to
    `at`, and was made for a context of `budget` tokens. `background` names the records that its
    author saw beside the sources, so that forgetting one of those reaches this text as well.
    """

    type = "summary"
    prefix = "sum"
    _traits = Trait.RECALLABLE | Trait.LISTABLE

    conversation: str
    text: str
    sources: tuple[str, ...] = attrs.field(
        validator=attrs.validators.min_len(1), repr=validation.brief
    )
    depth: int
    since: datetime
    messages: int
    budget: int
    model: str
    needs_repair: bool = False
    replaces: str | None = None
    background: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ContextSnapshot(Record):
    """What a context that ended with the message `after` was made of. It holds no content.

    `head` is where the journal stood. `digest`, `options` and `asked` are 32-bit hashes of the
    rendered request, of the caller's options and of the query. One that `extends` another lists
    only what it adds. An entry of the `profile` is a record's id with a span of its text, and one
    of `recalled` also has the hit's score, repeats and flags. The hits stand in front of the
    message `before`, under the date `today`. `shortened` has each turn or summary that was cut,
    with the tokens that it was cut to. `remarks` has each turn that was given a date, or marked as
    outdated.
    """

    type = "context_snapshot"
    prefix = "ctx"
    _traits = Trait.SOURCELESS

    conversation: str
    after: str | None
    head: int
    format: str
    digest: str
    summaries: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    profile: tuple[tuple[str, int, int], ...] = ()
    recalled: tuple[tuple[str, int, int, float, int, tuple[str, ...]], ...] = ()
    options: str = ""
    extends: str | None = None
    profile_room: int = 0
    shortened: tuple[tuple[str, int], ...] = ()
    asked: str = ""
    before: str | None = None
    today: str | None = None
    last_said: tuple[tuple[str, datetime], ...] = ()
    remarks: tuple[tuple[str, str | None, bool], ...] = ()


@attrs.frozen(kw_only=True)
class Branch(Record):
    """Sets a conversation's active branch, as `[start, stop)` spans of all its messages.

    `dropped` spans those that the host no longer sends, though they are still active.
    """

    type = "branch"
    prefix = "brn"
    _traits = Trait.PERMANENT  # `sync` needs it to place forgotten messages.

    conversation: str
    active: tuple[tuple[int, int], ...]
    dropped: tuple[tuple[int, int], ...] = ()


@attrs.frozen(kw_only=True)
class Rollover(Record):
    """Starts `conversation` with the messages that the conversation `continues` has so far."""

    type = "rollover"
    prefix = "roll"
    _traits = Trait.PERMANENT

    conversation: str
    continues: str
