"""Write recalled hits as the lines of one block, and fit that block into its room."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, tzinfo

from lossless_memory.context.prompt.render import Renderer, injected_message
from lossless_memory.history import markup
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.display import keyed
from lossless_memory.messages.formats.neutral import NeutralMessage
from lossless_memory.recall.results import Hit
from lossless_memory.text import times

_REPLACED = "note_superseded"
_REMARKS = {_REPLACED: "replaced by something later"}


def fitting(hits: Iterable[Hit], room: int, renderer: Renderer) -> list[Hit]:
    """Take hits from the best down, passing over those that are too long for what is left."""
    chosen: list[Hit] = []
    headed: set[object] = set()
    left = room - renderer.cost([injected_message(markup.recalled(markup.ANY_ID, []))])
    for hit in hits:
        cost = renderer.count(f"{_line(hit, renderer.reading_scope)}\n")
        if (group := _group(hit, renderer.zone)) not in headed:
            cost += renderer.count(f"{_heading(hit, renderer.zone)}\n")
        if cost <= left:
            chosen.append(hit)
            headed.add(group)
            left -= cost
    while chosen and renderer.cost(block(chosen, renderer)) > room:
        chosen.pop()  # A tokenizer need not count a whole as the sum of its lines.
    return chosen


def block(hits: Sequence[Hit], renderer: Renderer) -> list[NeutralMessage]:
    if not hits:
        return []
    text = markup.recalled(renderer.block_id(hits[0].id), lines(hits, renderer))
    return [injected_message(text)]


def lines(hits: Iterable[Hit], renderer: Renderer) -> list[str]:
    """Return dated lines: the latest chat first, each in its own order, and replaced ones last."""
    own_scope, zone = renderer.reading_scope, renderer.zone
    groups: dict[object, list[Hit]] = {}
    for hit in sorted(hits, key=lambda h: (_REPLACED not in h.flags, _time(h)), reverse=True):
        groups.setdefault(_group(hit, zone), []).append(hit)
    return [
        line
        for group in groups.values()
        for line in (
            _heading(group[0], zone),
            *(_line(h, own_scope) for h in sorted(group, key=_time)),
        )
    ]


def _time(hit: Hit) -> tuple[datetime, datetime]:
    return hit.at, hit.record.recorded_at


def _group(hit: Hit, zone: tzinfo) -> tuple[date, str | None, bool]:
    return (
        times.local(hit.at, zone).date(),
        getattr(hit.record, "conversation", None),
        _REPLACED in hit.flags,
    )


def _heading(hit: Hit, zone: tzinfo) -> str:
    return f"[{times.local(hit.at, zone).date()}]"


def _line(hit: Hit, own_scope: str | None) -> str:
    author = hit.record.speaker if isinstance(hit.record, Message) else hit.record.type
    remarks = [_REMARKS.get(flag, flag) for flag in hit.flags]
    if own_scope not in (None, hit.scope):
        remarks.append(f"from {hit.scope}")
    if hit.repeats > 1:
        remarks.append(f"said {hit.repeats} times, last on {hit.last_at.date()}")
    if hit.text != hit.record.text:
        remarks.append(f"part of {hit.id}")
    remark = f" ({', '.join(remarks)})" if remarks else ""
    return f"{markup.indent(author)}{remark}: {markup.fence(keyed(hit.record, hit.text))}"
