"""What `recall` and `grep` return."""

import functools
import html
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any, Protocol, overload

import attrs

from lossless_memory import errors
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.messages import content
from lossless_memory.recall.excerpts import Excerpt
from lossless_memory.text.headings import Outline

DEMOTED_FLAGS = frozenset({"abandoned", "instruction", "memory_tool"})
"""The flags of hits that match a query without being an answer, and so rank last."""

_WEAK_SCORE = 0.25
_EXCERPT_MARGIN = 80


class HitDetails(Protocol):
    """Works out, only when asked, what a search knew of the hit at a `position`."""

    def signals(self, position: int) -> dict[str, float]: ...

    def highlights(self, text: str) -> Sequence[tuple[int, int]]: ...

    def excerpts(self, position: int, text: str, score: float) -> Sequence[Excerpt]: ...


@attrs.frozen(kw_only=True)
class Hit:
    """A record that answers a query.

    `text` is the record's text, or the matching passage of a long one, which begins at `start`.
    `score` runs from 0 to 1, and `flags` says what to beware of. The same speaker said the same
    words `repeats` times in all, and last at `last_at`.
    """

    record: Record = attrs.field(repr=False)
    text: str
    score: float
    flags: tuple[str, ...] = ()
    start: int = attrs.field(default=0, repr=False)
    repeats: int = attrs.field(default=1, repr=False)
    last_at: datetime = attrs.field(
        default=attrs.Factory(lambda hit: hit.record.at, takes_self=True), repr=False
    )
    scope: str = attrs.field(default="default", repr=False)
    _details: HitDetails | None = attrs.field(default=None, eq=False, repr=False)
    _position: int = attrs.field(default=0, eq=False, repr=False)
    _known_excerpts: Sequence[Excerpt] = attrs.field(default=(), eq=False, repr=False)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def at(self) -> datetime:
        return self.record.at

    @property
    def signals(self) -> Mapping[str, float]:
        """What each family of signals added to the total that `score` is made from."""
        return self._details.signals(self._position) if self._details else {}

    @property
    def highlights(self) -> Sequence[tuple[int, int]]:
        """The `[start, end)` spans of `text` that hold the query's words, in order."""
        return self._details.highlights(self.text) if self._details else ()

    @property
    def title(self) -> str | None:
        """The name of a memorized document: its description, or else its file's name."""
        source = self.record
        if not isinstance(source, Source):
            return None
        return source.description or (PurePath(source.path).name if source.path else None)

    @property
    def headings(self) -> tuple[str, ...]:
        """The headings under which `text` stands in a long record, outermost first."""
        return Outline(self.record.text).above(self.start) if self.start else ()

    @functools.cached_property
    def excerpts(self) -> Sequence[Excerpt]:
        """The parts of the record that bear on the query, best first. There is at least one."""
        found, whole = self._known_excerpts, self.record.text
        if not found and self._details and self.text != whole:
            found = self._details.excerpts(self._position, whole, self.score)
        if found:
            return found
        start, end = self.start, self.start + len(self.text)
        return (
            Excerpt(text=self.text, start=start, end=end, headings=self.headings, score=self.score),
        )


@attrs.frozen(kw_only=True, repr=False)
class Recall(Sequence[Hit]):
    """The hits, best first, and a report of the search.

    `best_score` is that of the best hit before `min_score` and `budget` applied. `attempted` has
    "ok", "empty" or "error" for each retriever, and `errors` the causes.
    """

    query: str
    hits: tuple[Hit, ...] = ()
    best_score: float = 0.0
    attempted: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    errors: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    filters: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    suggestions: tuple[str, ...] = ()

    @property
    def weak(self) -> bool:
        """Whether nothing matches better than nonsense usually does."""
        return self.best_score < _WEAK_SCORE

    @overload
    def __getitem__(self, index: int) -> Hit: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...

    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self.hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)

    def __repr__(self) -> str:
        hits = map(_line, self)
        return "\n".join([f"<Recall: {self._headline()}>", *hits, *self._remarks()])

    def to_pandas(self) -> Any:
        """Return a `DataFrame` with a row for each hit, and a column for each signal."""
        pandas = errors.require("pandas", extra="notebook")
        columns = ["id", "score", "type", "at", "speaker", "conversation", "text", "flags"]
        rows = [
            (
                *(hit.id, hit.score, hit.record.type, hit.at),
                content.well_formed(getattr(hit.record, "speaker", "")) or None,
                getattr(hit.record, "conversation", None),
                *(content.well_formed(hit.text), hit.flags),
            )
            for hit in self
        ]
        signals = pandas.DataFrame([hit.signals for hit in self]).fillna(0.0)
        signals = signals.rename(columns={name: f"{name}_signal" for name in columns})
        return pandas.DataFrame(rows, columns=columns).join(signals)

    def _repr_html_(self) -> str:
        head = "".join(f"<th>{name}</th>" for name in ("score", "when", "who", "text", "id"))
        remarks = "".join(f"<p>{html.escape(remark)}</p>" for remark in self._remarks())
        # The classes keep notebooks from typesetting what lies between two dollar signs.
        return content.well_formed(
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><caption>{html.escape(self._headline())}</caption><tr>{head}</tr>"
            f"{''.join(map(_html_row, self))}</table>{remarks}</div>"
        ).replace("\0", "\ufffd")

    def _headline(self) -> str:
        tried = ", ".join(f"{name} {outcome}" for name, outcome in self.attempted.items())
        hits = "1 hit" if len(self) == 1 else f"{len(self)} hits"
        return f"{hits} for {self.query[:80]!r}, best score {self.best_score:.2f} ({tried})"

    def _remarks(self) -> list[str]:
        return [*(f"{name}: {error}" for name, error in self.errors.items()), *self.suggestions]


@attrs.frozen(kw_only=True)
class Match:
    """A record that holds a pattern. `spans` has each `[start, end)` of it in `record.text`."""

    record: Record = attrs.field(repr=False)
    spans: tuple[tuple[int, int], ...]

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def start(self) -> int:
        return self.spans[0][0]

    @property
    def end(self) -> int:
        return self.spans[0][1]

    @property
    def text(self) -> str:
        """The first occurrence, with a little of the text on either side."""
        end = min(self.end, self.start + 10 * _EXCERPT_MARGIN) + _EXCERPT_MARGIN
        return self.record.text[max(0, self.start - _EXCERPT_MARGIN) : end]


def _author(hit: Hit) -> str:
    return str(getattr(hit.record, "speaker", hit.record.type))


def _remarks(hit: Hit) -> tuple[str, ...]:
    if hit.repeats == 1:
        return hit.flags
    return (*hit.flags, f"{hit.repeats} times, last on {hit.last_at:%Y-%m-%d}")


def _line(hit: Hit) -> str:
    remarks = "".join(f" [{remark}]" for remark in _remarks(hit))
    return f"  {hit.score:.2f} {hit.id} {_author(hit)!r}: {hit.text[:70]!r}{remarks}"


def _html_row(hit: Hit) -> str:
    why = html.escape(", ".join(f"{name} {value:.2f}" for name, value in hit.signals.items()))
    flags = "".join(f" <em>[{html.escape(flag)}]</em>" for flag in _remarks(hit))
    return (
        f'<tr><td title="{why}">{hit.score:.2f}</td><td>{hit.at:%Y-%m-%d %H:%M}</td>'
        f'<td>{html.escape(_author(hit))}</td><td style="text-align:left">{_marked(hit)}{flags}'
        f"</td><td><code>{html.escape(hit.id)}</code></td></tr>"
    )


def _marked(hit: Hit) -> str:
    parts, done = [], 0
    for start, end in hit.highlights:
        plain, marked = html.escape(hit.text[done:start]), html.escape(hit.text[start:end])
        parts.append(f"{plain}<mark>{marked}</mark>")
        done = end
    return "".join(parts) + html.escape(hit.text[done:])
