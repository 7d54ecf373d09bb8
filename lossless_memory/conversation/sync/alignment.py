"""Lining a host's history up with a conversation's stored messages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias

import attrs

from lossless_memory.conversation.history import MessageRef
from lossless_memory.conversation.prompt.render import RENDERERS
from lossless_memory.conversation.sync.strip_injected import Said, Summarized
from lossless_memory.formats import anthropic
from lossless_memory.formats.turns import Speech, group_turns, pair
from lossless_memory.messages import content
from lossless_memory.records.conversation import Message
from lossless_memory.transcripts.reader import time_key

Entry: TypeAlias = Said | Summarized

_LONGEST_TURN = 256
_LONGEST_LOST_END = 16


@attrs.frozen
class Matcher:
    """Decides whether what a host sends is a message that is already stored."""

    load: Callable[[MessageRef], Message]
    signatures: dict[str, int]
    by_time: bool
    """Whether times tell messages apart. A file's do, but a host may stamp each request anew."""

    def same(self, ref: MessageRef, entry: Entry) -> bool:
        """Compare by id where both have one, and otherwise by content, or our excerpt of it."""
        if not isinstance(entry, Said):
            return False
        if ref.external_id is not None and entry.incoming.external_id is not None:
            return ref.external_id == entry.incoming.external_id
        alike = ref.id in entry.excerpts or self.same_content(ref, entry.signature)
        return alike and not self._has_other_time(ref, entry)

    def same_content(self, ref: MessageRef, signature: str) -> bool:
        if ref.fingerprint is not None:
            return ref.fingerprint == content.fingerprint(signature, salt=ref.id)
        if ref.id not in self.signatures:
            self.signatures[ref.id] = hash(content.signature(self.load(ref).raw))
        return self.signatures[ref.id] == hash(signature)

    def reshaped(
        self, refs: Sequence[MessageRef], entries: Sequence[Entry]
    ) -> Iterator[tuple[int, int]]:
        """Yield how many refs and entries match as a turn that we rendered, or the host merged."""
        if self._has_other_time(refs[0], entries[0]):
            return
        # A context that was made after a forget has closed the gap, and an earlier one has not.
        before = list(_until_forgotten(refs))
        live = [ref for ref in refs if ref.fingerprint is None]
        for seen in (before,) if before == live else (before, live):
            turn = next(group_turns(map(self.load, seen)), [])
            if not turn or _has_other_id(entries[0], turn):
                return
            used = refs.index(seen[len(turn) - 1]) + 1
            yield from ((used, shown) for shown in _renderings(turn, entries))
        if merged := self._merged(refs, entries[0]):
            yield merged, 1

    def ends_mid_turn(self, refs: Sequence[MessageRef]) -> bool:
        """Tell whether the last of these messages belongs to the turn of the one before."""
        since_forgotten = list(_until_forgotten(refs[::-1]))[::-1]
        *_, turn = group_turns(map(self.load, since_forgotten))
        return len(turn) > 1

    def _has_other_time(self, ref: MessageRef, entry: Entry) -> bool:
        at = entry.incoming.at if self.by_time and isinstance(entry, Said) else None
        if at is None or ref.fingerprint is not None:
            return False
        stored = self.load(ref)
        return stored.at != at and time_key(stored.raw) is not None

    def _merged(self, refs: Sequence[MessageRef], entry: Entry) -> int:
        if not isinstance(entry, Said):
            return 0
        rest = "".join(entry.signature.removeprefix(entry.role).split())
        for used, ref in enumerate(_until_forgotten(refs), 1):
            message = self.load(ref)
            words = "".join(content.signature(message.raw).removeprefix(message.role).split())
            if message.role != entry.role or not rest.startswith(words):
                break
            if not (rest := rest.removeprefix(words)):
                return used if used > 1 else 0
        return 0


def _until_forgotten(refs: Sequence[MessageRef]) -> Iterator[MessageRef]:
    for ref in refs:
        if ref.fingerprint is not None:
            return
        yield ref


def _renderings(turn: Sequence[Message], entries: Sequence[Entry]) -> Iterator[int]:
    """Yield how many entries show a turn, for each format in which they begin with it."""
    paired, _ = pair([Speech.of(message) for message in turn])
    ids = {message.id for message in turn}
    for render in RENDERERS.values():
        shown = [content.signature(message) for message in render(paired)]
        sent = entries[: len(shown)]
        if len(sent) == len(shown) and all(map(_shows, sent, shown, [ids] * len(sent))):
            yield len(shown)


def _has_other_id(entry: Entry, turn: Sequence[Message]) -> bool:
    id = entry.incoming.external_id if isinstance(entry, Said) else None
    stored = {message.external_id for message in turn}
    return id is not None and None not in stored and id not in stored


def _shows(entry: Entry, signature: str, ids: Collection[str]) -> bool:
    if not isinstance(entry, Said):
        return False
    excerpted = any(id in ids for id in entry.excerpts) and signature.startswith(entry.role)
    return excerpted or signature in (entry.signature, anthropic.SUFFIX.sub("", entry.signature))


@attrs.frozen
class Agreement:
    """The first `refs` of a branch account for the first `entries` of a history."""

    refs: int
    entries: int


def agree(
    matcher: Matcher,
    branch: Sequence[MessageRef],
    entries: Sequence[Entry],
    hidden: Collection[str] = (),
    start: int = 0,
) -> Agreement:
    """Walk both for as long as they agree. The host lacks `hidden`, and all before `start`."""
    at, sent, exact = start, 0, 0
    passed: set[int] = set()  # Forgotten messages, which the host may have dropped too.
    positions: dict[str | None, int] = {}
    while sent < len(entries):
        while at < len(branch) and branch[at].id in hidden:
            at, exact = at + 1, 0
        entry = entries[sent]
        if isinstance(entry, Summarized):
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
    entries: Sequence[Entry],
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
            # A call that is last and unanswered was not left out by us, but made anew by the host.
            regenerated = not shown and at + used == len(branch) and _is_reply(said[0])
            # Nor did we leave out a result whose call the host has.
            edited = not shown and matcher.ends_mid_turn(so_far)
            if used > back and not (regenerated or edited):
                steps.append(Agreement(at + used, sent + shown))
        if back and not (_is_reply(said[0]) or _is_result(said[0])):
            break
    return max(steps, key=lambda step: (step.entries, step.refs), default=None)


def _is_result(entry: Entry) -> bool:
    parts = content.parts(entry.incoming.raw) if isinstance(entry, Said) else ()
    return any(isinstance(part, content.Result) for part in parts)


def _is_reply(entry: Entry) -> bool:
    return isinstance(entry, Said) and entry.role == "assistant"


def overlap(
    matcher: Matcher, branch: Sequence[MessageRef], entries: Sequence[Entry]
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


def kept_end(matcher: Matcher, branch: Sequence[MessageRef], entries: Sequence[Entry]) -> int:
    """Return where the tail that a host kept ends in `branch`, as it may lack the last messages."""
    for stop in range(len(branch), max(len(branch) - _LONGEST_LOST_END, 0), -1):
        start, _ = overlap(matcher, branch[:stop], entries)
        if start < stop and (stop == len(branch) or _is_sure(branch[start], stop - start)):
            return stop
    return len(branch)


def _is_sure(first: MessageRef, length: int) -> bool:
    """Tell whether a run of matches is more than one message that may just be said again."""
    return length > 1 or first.external_id is not None


def slide(
    matcher: Matcher, branch: Sequence[MessageRef], entries: Sequence[Entry], *, may_fork: bool
) -> Agreement:
    """Read a history as a window onto `branch`, and with `may_fork` as one that ends in an edit."""
    best = Agreement(0, 0)
    for start in range(1, len(branch)):
        if not _opens(matcher, branch[start : start + 2], entries):
            continue
        found = agree(matcher, branch, entries, start=start)
        if not _is_sure(branch[start], found.entries):
            continue
        if found.refs == len(branch) or found.entries == len(entries):
            return found
        if may_fork and found.entries >= best.entries:
            best = found
    return best


def _opens(matcher: Matcher, refs: Sequence[MessageRef], entries: Sequence[Entry]) -> bool:
    """Tell cheaply whether a window can start with these refs, as a message may recur often."""
    if not matcher.same(refs[0], entries[0]):
        return False
    if refs[0].external_id is not None:
        return True
    following = zip(refs[1:], entries[1:], strict=False)
    return all(ref.fingerprint or matcher.same(ref, entry) for ref, entry in following)
