"""Match a stored turn that comes back as we rendered it for a provider, or merged by the host."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby, takewhile
from typing import NamedTuple

from lossless_memory.history import signatures
from lossless_memory.history.index import MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import Entry, HostMessage, is_reply
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import content, formats
from lossless_memory.messages.formats.call_ids import original_ids
from lossless_memory.messages.formats.neutral import Call, Result, Thinking
from lossless_memory.messages.turns import group_turns, pair, read_stored
from lossless_memory.text import sameness

_LONGEST_TURN = 256
_MOST_JOINED = 16


class Counts(NamedTuple):
    """So many stored messages are so many entries of the history."""

    stored: int
    sent: int


def match_turn(
    matcher: Matcher,
    stored: Sequence[MessageRef],
    sent: Sequence[Entry],
    position: int,
    matched: int,
    in_a_row: int,
) -> Counts | None:
    """Return where the turn ends in both, in which `stored[position]` differs from `sent[matched]`.

    The turn may have begun among the `in_a_row` messages before, which matched one by one.
    """
    entry, ahead = sent[matched], stored[position : position + _LONGEST_TURN]
    is_further_on = isinstance(entry, MessageRef) and entry in ahead
    if is_further_on and _may_be_left_out(matcher.load(stored[position])):
        return Counts(position + 1, matched)
    reach = min(in_a_row, _LONGEST_TURN)
    so_far = stored[position - reach : position + 1]
    ends = []
    for back in range(reach + 1):
        start = Counts(position - back, matched - back)
        refs = stored[start.stored : start.stored + _LONGEST_TURN]
        entries = sent[start.sent : start.sent + _LONGEST_TURN]
        for shape in _shapes(matcher, refs, entries):
            end = Counts(start.stored + shape.stored, start.sent + shape.sent)
            if end.stored <= position:
                continue
            # A context leaves out a call without its result, so the host may lack it. But if the
            # call is last and the host has another reply there, it regenerated that reply. And no
            # context leaves out the result of a call that it sent, so the host has edited that.
            regenerated = end.stored == len(stored) and is_reply(entries[0])
            if shape.sent or not (regenerated or _ends_mid_turn(matcher, so_far)):
                ends.append(end)
        may_have_begun_earlier = is_reply(entries[0]) or is_result(entries[0])
        if back and not may_have_begun_earlier:
            break

    def merit(end: Counts) -> tuple[int, int, int]:
        """Prefer the most entries, then the fewest forgotten messages, which may yet follow."""
        passed = sum(ref.is_forgotten for ref in stored[position : end.stored])
        return end.sent, -passed, end.stored

    return max(ends, key=merit, default=None)


def _shapes(
    matcher: Matcher, refs: Sequence[MessageRef], entries: Sequence[Entry]
) -> Iterator[Counts]:
    """Yield each way in which both begin with the same turn."""
    if matcher.has_other_time(refs[0], entries[0]):
        return
    # A context that was made after a forget has closed the gap, and an earlier one has not.
    before_gap = _until_forgotten(refs)
    without_gaps = [ref for ref in refs if not ref.is_forgotten]
    readings = [before_gap] if before_gap == without_gaps else [before_gap, without_gaps]
    for live in readings:
        turns = _joinable_turns(matcher, live)
        if not turns or _has_other_id(entries[0], turns[0]):
            return
        for count in range(1, len(turns) + 1):
            for shown in _rendered_shapes(turns[:count], entries):
                if shown.sent or count == 1:
                    yield Counts(refs.index(live[shown.stored - 1]) + 1, shown.sent)
    if isinstance(entries[0], HostMessage):
        for signature in entries[0].signatures:
            merged = _merged_count(matcher, before_gap, entries[0].role, signature)
            if merged > 1:
                yield Counts(merged, 1)


def _joinable_turns(matcher: Matcher, refs: Sequence[MessageRef]) -> list[list[Message]]:
    """Return the first turn, and the replies right after it, which Gemini's format joins to it."""
    turns: list[list[Message]] = []
    for turn in group_turns(map(matcher.load, refs)):
        if turns and turn[0].role != "assistant":
            break
        turns.append(turn)
        if turn[-1].role != "assistant" or len(turns) == _MOST_JOINED:
            break
    return turns


def _rendered_shapes(turns: Sequence[list[Message]], entries: Sequence[Entry]) -> Iterator[Counts]:
    """Yield how much of these turns the entries begin with, for each format in which they do."""
    stored = [message for turn in turns for message in turn]
    ids = {message.id for message in stored}
    for rendered in _renderings(turns):
        shown = 0
        for entry, message in zip(entries, rendered, strict=False):
            if not _shows(entry, signatures.of_stored(message), ids):
                break
            shown += 1
        if shown == len(rendered):
            yield Counts(len(stored), shown)
        elif shown:
            yield from _cut_short(stored, rendered[:shown], entries[shown : shown + 1])


def _cut_short(
    stored: Sequence[Message], shown: Sequence[content.Json], following: Sequence[Entry]
) -> Iterator[Counts]:
    """Match a history that stops partway through a turn, after the calls and results `shown`.

    It is an edit, and no match, if it stops inside a stored message and goes on with other calls.
    """
    wanted = sum(map(_tool_parts, shown))
    totals = list(accumulate(_tool_parts(message.raw) for message in stored))
    if not 0 < wanted <= totals[-1]:
        return
    last = bisect_left(totals, wanted)
    goes_on = any(isinstance(e, HostMessage) and _tool_parts(e.incoming.raw) for e in following)
    if totals[last] == wanted or not goes_on:
        yield Counts(last + 1, len(shown))


def _tool_parts(raw: content.Json) -> int:
    return sum(isinstance(part, Call | Result) for part in content.parts(raw))


def _renderings(turns: Sequence[list[Message]]) -> Iterator[list[content.Json]]:
    """Yield the turns in each format: as they are rendered, and as a request then changes them."""
    paired = [pair([read_stored(message) for message in turn])[0] for turn in turns]
    for format in formats.FORMATS:
        rendered = [message for turn in paired for message in format.render(turn)]
        if len(turns) == 1:
            yield rendered
        if format.name in formats.JSON_FORMATS:
            _, requested = format.request([], rendered)
            if requested != rendered:
                yield requested


def _shows(entry: Entry, signature: str, turn_ids: Collection[str]) -> bool:
    """Tell whether an entry is a rendered message of a turn, or our excerpt of it."""
    if not isinstance(entry, HostMessage):
        return False
    if signature.startswith(entry.role) and any(id in turn_ids for id in entry.excerpts):
        return True
    return original_ids(signature) in map(original_ids, entry.signatures)


def _merged_count(matcher: Matcher, refs: Sequence[MessageRef], role: str, signature: str) -> int:
    """Return how many of these messages, joined, make the host's one. 0 if no number does."""
    rest = _words(signature, role)
    for count, ref in enumerate(refs, 1):
        message = matcher.load(ref)
        words = _words(signatures.of_stored(message.raw), message.role)
        may_join = message.role == role or (message.role, role) == ("tool", "user")
        if not may_join or not rest.startswith(words):
            break
        rest = rest.removeprefix(words)
        if not rest:
            return count
    return 0


def _words(signature: str, role: str) -> str:
    return sameness.ignoring_whitespace(signature.removeprefix(role))


def left_out_by_forgets(matcher: Matcher, refs: Sequence[MessageRef]) -> set[str]:
    """Return the ids of the reasoning, calls and results that a forget may keep from a context."""
    ids: set[str] = set()
    if not any(ref.is_forgotten for ref in refs):
        return ids
    for _, group in groupby(refs, lambda r: r.is_forgotten or _may_be_left_out(matcher.load(r))):
        run = list(group)
        if any(ref.is_forgotten for ref in run):
            ids.update(ref.id for ref in run if not ref.is_forgotten)
    return ids


def _may_be_left_out(message: Message) -> bool:
    """Tell whether a message has only reasoning, calls or results, which a context may drop."""
    return all(isinstance(part, Thinking | Call | Result) for part in content.parts(message.raw))


def _ends_mid_turn(matcher: Matcher, refs: Sequence[MessageRef]) -> bool:
    """Tell whether the last of these messages belongs to the turn of the one before."""
    since_forgotten = _until_forgotten(refs[::-1])[::-1]
    *_, turn = group_turns(map(matcher.load, since_forgotten))
    return len(turn) > 1


def _until_forgotten(refs: Sequence[MessageRef]) -> list[MessageRef]:
    return list(takewhile(lambda ref: not ref.is_forgotten, refs))


def _has_other_id(entry: Entry, turn: Sequence[Message]) -> bool:
    """Tell whether ids rule out that an entry opens this turn."""
    if not isinstance(entry, HostMessage) or entry.incoming.external_id is None:
        return False
    if any(message.external_id is None for message in turn):
        return False
    return entry.incoming.external_id not in {message.external_id for message in turn}


def is_result(entry: Entry) -> bool:
    return isinstance(entry, HostMessage) and bool(entry.message.results)
