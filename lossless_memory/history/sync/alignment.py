"""Find which run of stored messages a host's history repeats."""

from collections.abc import Collection, Sequence

import attrs

from lossless_memory.history.index import MessageRef
from lossless_memory.history.sync.matching import Matcher
from lossless_memory.history.sync.strip_injected import HistoryEntry, HostMessage, ReturnedSummary
from lossless_memory.messages import content
from lossless_memory.messages.formats.neutral import Result

_LONGEST_TURN = 256
_MOST_DROPPED_AT_END = 16


@attrs.frozen
class Agreement:
    """The first `refs` of a branch account for the first `entries` of a history."""

    refs: int
    entries: int


def agree(
    matcher: Matcher,
    branch: Sequence[MessageRef],
    entries: Sequence[HistoryEntry],
    hidden: Collection[str] = (),
    start: int = 0,
) -> Agreement:
    """Walk both from `branch[start]` for as long as they agree, passing over `hidden` ids."""
    at, sent, exact = start, 0, 0
    passed: set[int] = set()  # Forgotten messages, which the host may have dropped too.
    positions: dict[str | None, int] = {}
    while sent < len(entries):
        while at < len(branch) and branch[at].id in hidden:
            at, exact = at + 1, 0
        entry = entries[sent]
        if isinstance(entry, ReturnedSummary):
            positions = positions or {ref.id: n for n, ref in enumerate(branch)}
            if entry.last not in positions:
                break
            at, sent, exact = max(at, positions[entry.last] + 1), sent + 1, 0
        elif at == len(branch):
            break
        elif matcher.same(branch[at], entry):
            at, sent, exact = at + 1, sent + 1, exact + 1
        elif branch[at].fingerprint is not None:
            passed.add(at)
            at, exact = at + 1, 0
        elif step := _reshaped_step(matcher, branch, entries, Agreement(at, sent), exact):
            at, sent, exact = step.refs, step.entries, 0
        else:
            break
    while at - 1 in passed:  # Nothing agreed after these, so the history forks before them.
        at -= 1
    return Agreement(at, sent)


def _reshaped_step(
    matcher: Matcher,
    branch: Sequence[MessageRef],
    entries: Sequence[HistoryEntry],
    here: Agreement,
    exact: int,
) -> Agreement | None:
    """Match the turn under `here`, whose first messages may have matched one by one."""
    steps, reach = [], min(exact, _LONGEST_TURN)
    so_far = branch[here.refs - reach : here.refs + 1]
    for back in range(reach + 1):
        at, sent = here.refs - back, here.entries - back
        refs, said = branch[at : at + _LONGEST_TURN], entries[sent : sent + _LONGEST_TURN]
        for used, shown in matcher.reshaped(refs, said):
            # We leave unanswered calls out of a context, so the host may lack one. But if the
            # call is last and the host has another reply there, it regenerated that reply.
            regenerated = not shown and at + used == len(branch) and _is_reply(said[0])
            # We never leave out a result whose call we sent, so the host has edited that one.
            edited = not shown and matcher.ends_mid_turn(so_far)
            if used > back and not (regenerated or edited):
                steps.append(Agreement(at + used, sent + shown))
        if back and not (_is_reply(said[0]) or _is_result(said[0])):
            break
    return max(steps, key=lambda step: (step.entries, step.refs), default=None)


def _is_result(entry: HistoryEntry) -> bool:
    parts = content.parts(entry.incoming.raw) if isinstance(entry, HostMessage) else ()
    return any(isinstance(part, Result) for part in parts)


def _is_reply(entry: HistoryEntry) -> bool:
    return isinstance(entry, HostMessage) and entry.role == "assistant"


def overlap(
    matcher: Matcher, branch: Sequence[MessageRef], entries: Sequence[HistoryEntry]
) -> tuple[int, int]:
    """Find the longest end of `branch` among `entries`. Return where it starts in each."""
    best, end = 0, 0
    for stop in range(1, len(entries) + 1):
        most, length = min(stop, len(branch)), 0
        while length < most and matcher.same(branch[-1 - length], entries[stop - 1 - length]):
            length += 1
        if length > best:
            best, end = length, stop
        if best == len(branch):
            break
    return len(branch) - best, end - best


def end_of_kept_tail(
    matcher: Matcher, branch: Sequence[MessageRef], entries: Sequence[HistoryEntry]
) -> int:
    """Return where the tail that a host kept ends in `branch`, as it may lack the last messages."""
    for stop in range(len(branch), max(len(branch) - _MOST_DROPPED_AT_END, 0), -1):
        start, _ = overlap(matcher, branch[:stop], entries)
        if start < stop and (
            stop == len(branch) or _is_more_than_a_repeat(branch[start], stop - start)
        ):
            return stop
    return len(branch)


def _is_more_than_a_repeat(first: MessageRef, length: int) -> bool:
    """Tell whether a run of matches is more than one message that may just be said again."""
    return length > 1 or first.external_id is not None


def agree_as_window(
    matcher: Matcher,
    branch: Sequence[MessageRef],
    entries: Sequence[HistoryEntry],
    *,
    may_fork: bool,
) -> Agreement:
    """Read a history as a window onto `branch`, and with `may_fork` as one that ends in an edit."""
    best = Agreement(0, 0)
    for start in range(1, len(branch)):
        if not _can_start_window(matcher, branch[start : start + 2], entries):
            continue
        found = agree(matcher, branch, entries, start=start)
        if not _is_more_than_a_repeat(branch[start], found.entries):
            continue
        if found.refs == len(branch) or found.entries == len(entries):
            return found
        if may_fork and found.entries >= best.entries:
            best = found
    return best


def _can_start_window(
    matcher: Matcher, refs: Sequence[MessageRef], entries: Sequence[HistoryEntry]
) -> bool:
    """Tell cheaply whether a window can start with these refs, as a message may recur often."""
    if not matcher.same(refs[0], entries[0]):
        return False
    if refs[0].external_id is not None:
        return True
    following = zip(refs[1:], entries[1:], strict=False)
    return all(ref.fingerprint or matcher.same(ref, entry) for ref, entry in following)
