"""Lining a host's history up with a conversation's stored messages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias

import attrs

from lossless_memory import content
from lossless_memory.conversation.log import Slot
from lossless_memory.conversation.pieces import RENDERERS
from lossless_memory.conversation.returning import Said, Summarized
from lossless_memory.formats import anthropic
from lossless_memory.formats.turns import Speech, group_turns, pair
from lossless_memory.records.conversation import Message

Entry: TypeAlias = Said | Summarized

_LONGEST_TURN = 256
_LONGEST_LOST_END = 16


@attrs.frozen
class Matcher:
    """Decides whether what a host sends is a message that is already stored."""

    load: Callable[[Slot], Message]
    signatures: dict[str, int]

    def same(self, slot: Slot, entry: Entry) -> bool:
        """Compare by id where both have one, and otherwise by content, or our excerpt of it."""
        if not isinstance(entry, Said):
            return False
        if slot.external_id is not None and entry.incoming.external_id is not None:
            return slot.external_id == entry.incoming.external_id
        return slot.id in entry.excerpts or self.same_content(slot, entry.signature)

    def same_content(self, slot: Slot, signature: str) -> bool:
        if slot.fingerprint is not None:
            return slot.fingerprint == content.fingerprint(signature, salt=slot.id)
        if slot.id not in self.signatures:
            self.signatures[slot.id] = hash(content.signature(self.load(slot).raw))
        return self.signatures[slot.id] == hash(signature)

    def reshaped(
        self, slots: Sequence[Slot], entries: Sequence[Entry]
    ) -> Iterator[tuple[int, int]]:
        """Yield how many slots and entries match as a turn that we rendered, or the host merged."""
        messages = (self.load(slot) for slot in _until_forgotten(slots))
        turn = next(group_turns(messages), [])
        if not turn or _has_other_id(entries[0], turn):
            return
        paired, _ = pair([Speech.of(message) for message in turn])
        ids = {message.id for message in turn}
        for render in RENDERERS.values():
            shown = [content.signature(message) for message in render(paired)]
            sent = entries[: len(shown)]
            if len(sent) == len(shown) and all(map(_shows, sent, shown, [ids] * len(sent))):
                yield len(turn), len(shown)
        if merged := self._merged(slots, entries[0]):
            yield merged, 1

    def _merged(self, slots: Sequence[Slot], entry: Entry) -> int:
        if not isinstance(entry, Said):
            return 0
        rest = "".join(entry.signature.removeprefix(entry.role).split())
        for used, slot in enumerate(_until_forgotten(slots), 1):
            message = self.load(slot)
            words = "".join(content.signature(message.raw).removeprefix(message.role).split())
            if message.role != entry.role or not rest.startswith(words):
                break
            if not (rest := rest.removeprefix(words)):
                return used if used > 1 else 0
        return 0


def _until_forgotten(slots: Sequence[Slot]) -> Iterator[Slot]:
    for slot in slots:
        if slot.fingerprint is not None:
            return
        yield slot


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
    """The first `slots` of a branch account for the first `entries` of a history."""

    slots: int
    entries: int


def agree(
    matcher: Matcher, branch: Sequence[Slot], entries: Sequence[Entry], hidden: Collection[str]
) -> Agreement:
    """Walk both from the start for as long as they agree. The host is known to lack `hidden`."""
    at = sent = exact = 0
    passed: set[int] = set()  # Forgotten messages, which the host may have dropped too.
    positions: dict[str | None, int] = {}
    while sent < len(entries):
        while at < len(branch) and branch[at].id in hidden:
            at, exact = at + 1, 0
        entry = entries[sent]
        if isinstance(entry, Summarized):
            positions = positions or {slot.id: n for n, slot in enumerate(branch)}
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
            at, sent, exact = step.slots, step.entries, 0
        else:
            break
    while at - 1 in passed:  # Nothing agreed after these, so the history forks before them.
        at -= 1
    return Agreement(at, sent)


def _reshaped_step(
    matcher: Matcher, branch: Sequence[Slot], entries: Sequence[Entry], here: Agreement, exact: int
) -> Agreement | None:
    """Match the turn under `here`, whose first messages may have matched one by one."""
    steps = []
    for back in range(min(exact, _LONGEST_TURN) + 1):
        at, sent = here.slots - back, here.entries - back
        slots, said = branch[at : at + _LONGEST_TURN], entries[sent : sent + _LONGEST_TURN]
        for used, shown in matcher.reshaped(slots, said):
            # A call that is last and unanswered was not left out by us, but made anew by the host.
            regenerated = not shown and at + used == len(branch) and _is_reply(said[0])
            if used > back and not regenerated:
                steps.append(Agreement(at + used, sent + shown))
        if back and not (_is_reply(said[0]) or _is_result(said[0])):
            break
    return max(steps, key=lambda step: (step.entries, step.slots), default=None)


def _is_result(entry: Entry) -> bool:
    parts = content.parts(entry.incoming.raw) if isinstance(entry, Said) else ()
    return any(isinstance(part, content.Result) for part in parts)


def _is_reply(entry: Entry) -> bool:
    return isinstance(entry, Said) and entry.role == "assistant"


def overlap(matcher: Matcher, branch: Sequence[Slot], entries: Sequence[Entry]) -> tuple[int, int]:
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


def kept_end(matcher: Matcher, branch: Sequence[Slot], entries: Sequence[Entry]) -> int:
    """Return where the tail that a host kept ends in `branch`, as it may lack the last messages."""
    for stop in range(len(branch), max(len(branch) - _LONGEST_LOST_END, 0), -1):
        start, _ = overlap(matcher, branch[:stop], entries)
        if start < stop and (stop == len(branch) or _is_sure(branch[start], stop - start)):
            return stop
    return len(branch)


def _is_sure(first: Slot, length: int) -> bool:
    """Tell whether a run of matches is more than one message that may just be said again."""
    return length > 1 or first.external_id is not None


def window_start(matcher: Matcher, branch: Sequence[Slot], entries: Sequence[Entry]) -> int:
    """Return where a history starts if it is a window onto `branch` rather than an edit, or 0."""
    for start in range(1, len(branch) if entries else 0):
        pairs = zip(_from(branch, start), entries, strict=False)
        sure = _is_sure(branch[start], min(len(branch) - start, len(entries)))
        if sure and all(matcher.same(slot, entry) for slot, entry in pairs):
            return start
    return 0


def _from(branch: Sequence[Slot], start: int) -> Iterator[Slot]:
    return (branch[index] for index in range(start, len(branch)))
