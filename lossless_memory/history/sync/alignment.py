"""Find how far a host's history repeats the stored branch."""

from collections.abc import Collection, Sequence
from itertools import takewhile

import attrs

from lossless_memory.history.forgotten import Recognizer, all_parts
from lossless_memory.history.index import MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import (
    Entry,
    HostMessage,
    ReturnedSummary,
    is_host_request,
    is_reply,
    is_system,
)
from lossless_memory.history.sync.reshaped import Counts, is_result, match_turn

_FARTHEST_MOVE = 64  # Messages.


@attrs.frozen
class Match:
    """The first `stored` messages of the branch account for the first `sent` entries."""

    stored: int = 0
    sent: int = 0
    last_sent: int = 0
    """The position in the branch after the last message that the history really holds."""
    replays: int = 0
    """How many of those entries are forgotten messages."""
    includes_dropped: bool = False
    """Whether the history again holds messages that the host had compressed away."""


def align(
    matcher: Matcher,
    stored: Sequence[MessageRef],
    sent: Sequence[Entry],
    dropped: Collection[str],
    boundary: str | None,
    optional: Collection[str] = (),
) -> Match:
    """Read the history as compressed, as whole or as a window: whichever explains most of it."""
    best = walk(matcher, stored, sent, skipped=dropped, optional=optional)
    if best.sent < len(sent) and dropped:
        whole = walk(matcher, stored, sent, optional=optional)
        if whole.sent > best.sent:
            best = attrs.evolve(whole, includes_dropped=True)
    if best.sent < len(sent) and best.stored < len(stored) and boundary != "compression":
        # A file holds no edits: one that only opens like a stored passage is a real repeat.
        window = _as_window(matcher, stored, sent, may_end_in_edit=boundary != "import")
        if window.sent > best.sent:
            best = window
    return best


def walk(
    matcher: Matcher,
    stored: Sequence[MessageRef],
    sent: Sequence[Entry],
    *,
    start: int = 0,
    skipped: Collection[str] = (),
    optional: Collection[str] = (),
) -> Match:
    """Step through both from `stored[start]` for as long as they agree, past the `skipped` ids.

    The history may lack forgotten messages, and those with the `optional` ids.
    """
    position = last_sent = start
    matched = replays = 0
    in_a_row = 0  # How many of the last messages matched one by one.
    absent: set[int] = set()  # The positions of those that it does lack.
    after: dict[str | None, int] = {}
    while matched < len(sent):
        entry = sent[matched]
        ref = stored[position] if position < len(stored) else None
        if ref is not None and ref.id in skipped:
            position += 1
            in_a_row = 0
        elif isinstance(entry, ReturnedSummary):  # It stands for all up to its last message.
            after = after or {each.id: n + 1 for n, each in enumerate(stored)}
            if entry.last not in after:
                break
            position = last_sent = max(position, after[entry.last])
            matched += 1
            in_a_row = 0
        elif ref is None:
            break
        elif matcher.same(ref, entry):
            position = last_sent = position + 1
            matched += 1
            in_a_row += 1
            replays += ref.is_forgotten
        elif ref.is_forgotten and not (
            is_reply(entry) and _holds_tools_of(matcher, [ref], [entry])
        ):
            absent.add(position)
            position += 1
            in_a_row = 0
        else:
            turn_end = _past_reshaped(matcher, stored, sent, Counts(position, matched), in_a_row)
            if turn_end is None and ref.id not in optional:
                break
            if turn_end is None:
                absent.add(position)
                turn_end = Counts(position + 1, matched)
            last_sent = turn_end.stored if turn_end.sent > matched else last_sent
            position, matched = turn_end
            in_a_row = 0
    return Match(_before_trailing(absent, position), matched, last_sent, replays)


def _holds_tools_of(
    matcher: Matcher,
    refs: Sequence[MessageRef],
    entries: Sequence[Entry],
    earlier: Sequence[Entry] = (),
) -> bool:
    """Tell whether the entries have a call or result of these messages that `earlier` ones lack."""
    hosts = (entry for entry in entries if isinstance(entry, HostMessage))
    with_tools = [entry for entry in hosts if entry.message.calls or entry.message.results]
    if not with_tools:
        return False
    recognizer = Recognizer(matcher, refs)
    for entry in earlier:
        if isinstance(entry, HostMessage):
            recognizer.read(entry)
    return not all(all_parts(recognizer.read(entry)) for entry in with_tools)


def _past_reshaped(
    matcher: Matcher, stored: Sequence[MessageRef], sent: Sequence[Entry], at: Counts, in_a_row: int
) -> Counts | None:
    """Return where both agree again, if they differ `at` this place only in shape or order."""
    if stored[at.stored].is_forgotten:
        return None  # That is for `mark_forgotten`.
    end = match_turn(matcher, stored, sent, *at, in_a_row)
    if end is None:
        return _past_moved_system(matcher, stored, sent, *at)
    # A call or result whose partner is forgotten seems left out, though the host may hold both.
    nearby = stored[max(at.stored - _FARTHEST_MOVE, 0) : end.stored + _FARTHEST_MOVE]
    if any(ref.is_forgotten for ref in nearby):
        ahead = sent[end.sent : end.sent + _FARTHEST_MOVE]
        rest = list(takewhile(lambda entry: not is_host_request(entry), ahead))
        later = [*rest[:1], *filter(is_result, rest[1:])]
        turn, shown = stored[at.stored : end.stored], sent[at.sent : end.sent]
        if _holds_tools_of(matcher, turn, later, shown):
            return None
    return end


def _past_moved_system(
    matcher: Matcher,
    stored: Sequence[MessageRef],
    sent: Sequence[Entry],
    position: int,
    matched: int,
) -> Counts | None:
    """Match system messages that our context moved behind the user's, as Anthropic requires."""
    if not stored[position].system:
        return None
    refs, entries = stored[position:][:_FARTHEST_MOVE], sent[matched:][:_FARTHEST_MOVE]
    before = list(takewhile(lambda entry: not is_system(entry), entries))
    if not before or any(map(is_reply, before)):
        return None
    spoken = [ref for ref in refs if not ref.system]
    passed = walk(matcher, spoken, before)
    if passed.sent < len(before) or not passed.stored:
        return None
    stop = refs.index(spoken[passed.stored - 1]) + 1
    moved = [ref for ref in refs[:stop] if ref.system and not ref.is_forgotten]
    behind = entries[len(before) :][: len(moved)]
    if len(behind) < len(moved) or not all(map(matcher.same, moved, behind)):
        return None
    return Counts(position + stop, matched + len(before) + len(moved))


def _before_trailing(absent: Collection[int], position: int) -> int:
    """Step back over absent messages that nothing agreed after: the history forks before them."""
    while position - 1 in absent:
        position -= 1
    return position


def is_more_than_a_repeat(first: MessageRef, length: int) -> bool:
    """Tell whether a run of matches is more than one message that may just be said again."""
    return length > 1 or first.external_id is not None


def _as_window(
    matcher: Matcher, stored: Sequence[MessageRef], sent: Sequence[Entry], *, may_end_in_edit: bool
) -> Match:
    """Read a history as one that starts in the middle of the branch."""
    best = Match()
    for start in range(1, len(stored)):
        if not _may_open_window(matcher, stored[start : start + 2], sent):
            continue
        found = walk(matcher, stored, sent, start=start)
        if not is_more_than_a_repeat(stored[start], found.sent):
            continue
        if found.stored == len(stored) or found.sent == len(sent):
            return found
        if may_end_in_edit and found.sent >= best.sent:
            best = found
    return best


def _may_open_window(matcher: Matcher, pair: Sequence[MessageRef], sent: Sequence[Entry]) -> bool:
    """Tell cheaply whether a window can start with these two, as one message may recur often."""
    if not matcher.same(pair[0], sent[0]):
        return False
    if pair[0].external_id is not None or len(pair) < 2 or len(sent) < 2:
        return True
    return pair[1].is_forgotten or matcher.same(pair[1], sent[1])
