"""Write pinned notes, the profile and recalled text as blocks of dated lines."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby
from typing import NamedTuple, TypeVar

import attrs

from lossless_memory.context.prompt.render import Renderer, injected_message
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.history import markup
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages.formats.neutral import NeutralMessage
from lossless_memory.recall.results import Hit

# The flag is on the whole message, whose other statements may still hold.
_REMARKS = {"note_superseded": "a fact in this was later replaced"}
_PAUSE = timedelta(minutes=30)  # After a longer one, a quote gets a heading of its own.
_BULLET_TOKENS, _SPEAKER_TOKENS = 3, 5
TAG_TOKENS = 55
"""About what a block takes beside its lines."""
_LEAST_STEP = 0.97

_T = TypeVar("_T")


@attrs.frozen
class Recalled:
    """Today's date and what was recalled, for the request that `asked` is the fingerprint of.

    It goes in front of the message `before`, or last if that is None. Without `today` it is empty:
    it only says that the search was made.
    """

    asked: str
    before: str | None
    today: date | None = None
    hits: Sequence[Hit] = ()
    """In order of time."""


class Remark(NamedTuple):
    """Goes in front of the message `before`, to give its `day` or to say that it `is_outdated`."""

    before: str
    day: date | None
    is_outdated: bool


def notes(pinned: Sequence[Note], renderer: Renderer) -> list[NeutralMessage]:
    if not pinned:
        return []
    lines = _by_day([(note.at, keyed(note)) for note in pinned], renderer)
    return [injected_message(markup.notes(renderer.block_id(pinned[0].id), lines))]


def profile(entries: Sequence[ProfileEntry], renderer: Renderer) -> list[NeutralMessage]:
    if not entries:
        return []
    lines = _by_day([(entry.at, _entry_text(entry)) for entry in entries], renderer)
    return [injected_message(markup.profile(renderer.block_id(entries[0].id), lines))]


def recalled(block: Recalled, renderer: Renderer) -> list[NeutralMessage]:
    if block.today is None:
        return []
    first = block.hits[0].id if block.hits else block.before
    id = renderer.block_id(first) if first else markup.scope_id(renderer.scope)
    lines = list(_quoted(block.hits, renderer))
    return [injected_message(markup.recalled(id, lines, block.today))]


def remark(about: Remark, renderer: Renderer) -> list[NeutralMessage]:
    text = markup.remark(renderer.block_id(about.before), about.day, is_outdated=about.is_outdated)
    return [injected_message(text)]


def line_cost(renderer: Renderer) -> Callable[[ProfileEntry | Hit], int]:
    """Return an estimate of each next line's tokens, which charges a day's heading to its first."""
    days: set[date] = set()
    heading = renderer.count(f"[{markup.day(date.max)}]\n")

    def cost(line: ProfileEntry | Hit) -> int:
        day = renderer.local(line.at).date()
        is_first = day not in days
        days.add(day)
        label = _SPEAKER_TOKENS if isinstance(line, Hit) else _BULLET_TOKENS
        return renderer.count(line.text) + label + heading * is_first

    return cost


def filled(room: int, take: Callable[[int], list[_T]], cost: Callable[[list[_T]], int]) -> list[_T]:
    """Return what `take` chooses under the largest allowance tried whose whole block fits `room`.

    `take` only estimates each item's share. The block's `cost` has its tags and remarks as well.
    """
    allowance = room - TAG_TOKENS
    while allowance > 0:
        taken = take(allowance)
        tokens = cost(taken)
        if tokens <= room:
            return taken
        allowance = int(allowance * min(room / tokens, _LEAST_STEP))
    return []


def _by_day(texts: Sequence[tuple[datetime, str]], renderer: Renderer) -> Iterator[str]:
    for day, said in groupby(texts, lambda each: renderer.local(each[0]).date()):
        yield f"[{markup.day(day)}]"
        yield from (f"- {markup.indent(text)}" for _, text in said)


def _entry_text(entry: ProfileEntry) -> str:
    """Tell a note, which anyone may have written, from the user's own words."""
    return f"(note) {entry}" if entry.id.startswith(Note.prefix) else str(entry)


def _quoted(hits: Sequence[Hit], renderer: Renderer) -> Iterator[str]:
    """Yield each sitting under its day, and under its time too if the day has several."""
    sittings = _sittings(hits, renderer)
    starts = [renderer.local(sitting[0].at) for sitting in sittings]
    on_day = Counter(start.date() for start in starts)
    for start, sitting in zip(starts, sittings, strict=True):
        time = f" {start:%H:%M}" if on_day[start.date()] > 1 else ""
        yield f"[{markup.day(start.date())}{time}]"
        for previous, hit in zip([None, *sitting], sitting, strict=False):
            if previous and _skips_messages(previous, hit):
                yield markup.ELLIPSIS
            yield _line(hit, renderer)


def _sittings(hits: Sequence[Hit], renderer: Renderer) -> list[list[Hit]]:
    """Split hits where the day or the conversation changes, or a pause lies between them."""

    def place(hit: Hit) -> tuple[date, str | None]:
        chat = hit.record.conversation if isinstance(hit.record, Message) else None
        return renderer.local(hit.at).date(), chat

    sittings: list[list[Hit]] = []
    for hit in hits:
        last = sittings[-1][-1] if sittings else None
        if last is None or place(hit) != place(last) or hit.at - last.at > _PAUSE:
            sittings.append([])
        sittings[-1].append(hit)
    return sittings


def _skips_messages(earlier: Hit, later: Hit) -> bool:
    return isinstance(later.record, Message) and earlier.id not in (later.id, later.record.parent)


def _line(hit: Hit, renderer: Renderer) -> str:
    author = hit.record.speaker if isinstance(hit.record, Message) else hit.record.type
    if hit.title:
        author += f' "{hit.title}"'
    remarks = [_REMARKS.get(flag, flag) for flag in hit.flags]
    if hit.scope != renderer.scope:
        remarks.append(f"from {hit.scope}")
    if hit.repeats > 1:
        remarks.append(f"said {hit.repeats} times, last on {renderer.local(hit.last_at).date()}")
    if len(hit.text) < len(hit.record.text):
        remarks.append(f"part of {hit.id}")
        if hit.headings:
            remarks.append(f"under {' > '.join(hit.headings)}")
    label = f"{author} ({', '.join(remarks)})" if remarks else author
    return f"{markup.indent(label)}: {markup.fence(keyed(hit.record, hit.text))}"
