"""What was read in, and what was written from it."""

from collections.abc import Mapping

import attrs

from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.text import validation

_TRANSIENT = {"transient": True}


@attrs.frozen(kw_only=True)
class Source(Record):
    """A text or a file that was memorized.

    A file that is not text has its description for `text`, and its bytes stay where they are.
    `sha256` is that of a file's bytes.
    """

    type = "source"
    prefix = "src"
    _traits = Trait.CONTENT | Trait.RECALLABLE | Trait.ACTIVITY

    text: str = attrs.field(repr=validation.brief)
    description: str | None = None
    path: str | None = None
    sha256: str | None = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True)
class Synthesis(Record):
    """What `model` wrote, in `seconds`, from a window's records. It cites those in `citations`.

    `cached`, `attempted` and `errors` describe the call that returned it, and are not stored.
    """

    type = "synthesis"
    prefix = "syn"
    _traits = Trait.LISTABLE

    text: str
    sources: tuple[str, ...] = attrs.field(
        validator=attrs.validators.min_len(1), repr=validation.brief
    )
    citations: tuple[str, ...] = attrs.field(default=(), repr=validation.brief)
    question: str | None = None
    model: str
    seconds: float
    key: str = attrs.field(repr=False)
    cached: bool = attrs.field(default=False, eq=False, metadata=_TRANSIENT)
    attempted: Mapping[str, str] = attrs.field(factory=dict, eq=False, metadata=_TRANSIENT)
    errors: Mapping[str, str] = attrs.field(factory=dict, eq=False, metadata=_TRANSIENT)
    flags: tuple[str, ...] = attrs.field(default=(), eq=False, metadata=_TRANSIENT)

    @property
    def stale(self) -> bool:
        """Whether one of its sources was superseded."""
        return "stale" in self.flags


@attrs.frozen(kw_only=True)
class FailedSynthesis(Record):
    """Tells those who waited for `job` that no model could do it. It holds no content."""

    type = "failed_synthesis"
    prefix = "fail"

    job: str


@attrs.frozen(kw_only=True)
class Dreamed(Record):
    """Says that `dream` has `read` some records, `made` some notes, and found others `outdated`.

    They are not its sources: it holds no content, and must outlive a `forget`, or the next dream
    would read them again and bring a forgotten note back.
    """

    type = "dreamed"
    prefix = "drm"

    read: tuple[str, ...] = attrs.field(repr=validation.brief)
    made: tuple[str, ...] = attrs.field(default=(), repr=validation.brief)
    outdated: Mapping[str, str] = attrs.field(factory=dict, hash=False, repr=validation.brief)
    """Each note's id, with the id of the record that showed the change."""


@attrs.frozen(kw_only=True)
class Statement:
    """One entry of MEMORY.md, with the ids of the records behind it."""

    section: str
    text: str
    sources: tuple[str, ...]


@attrs.frozen(kw_only=True)
class Skill:
    slug: str
    description: str
    body: str
    sources: tuple[str, ...]


@attrs.frozen(kw_only=True)
class MemoryFiles(Record):
    """The memory files as a model wrote them, from notes, sources and their last version."""

    type = "edition"
    prefix = "edn"

    sources: tuple[str, ...] = attrs.field(repr=validation.brief)
    model: str
    statements: tuple[Statement, ...] = ()
    skills: tuple[Skill, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join([*(s.text for s in self.statements), *(s.body for s in self.skills)])
