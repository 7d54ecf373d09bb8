"""Find where a run's messages repeat a conversation, when they have no id that it knows.

That is so when a program builds its history anew for each run. It often keeps only what was said,
so tools' calls and results are left out of the comparison on both sides.
"""

from collections.abc import Sequence
from itertools import dropwhile, pairwise

import attrs

from lossless_memory.history.index import History, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import HostMessage
from lossless_memory.history.sync.alignment import align
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import NeutralMessage

GIVEN = "given"
"""The metadata of a reply that a run began with, such as an example, and that no model wrote."""

_MOST_SKIPPED = 8  # Messages.


@attrs.frozen
class Overlap:
    """The run repeats the stored messages `shared`, from its own message at `start` to `stop`."""

    shared: Sequence[MessageRef]
    start: int
    stop: int
    opens_conversation: bool
    """Whether no more was said before it in the conversation than in the run."""
    reaches_tip: bool
    is_example: bool
    """Whether its replies were all given. Then many unrelated runs may begin with it."""


def find_overlap(matcher: Matcher, history: History, run: Sequence[HostMessage]) -> Overlap | None:
    """Return the overlap, if it holds a reply to something. A lone line may just be said again."""
    positions = [n for n, entry in enumerate(run) if not _uses_tools(entry.message)]
    sent = [run[n] for n in positions]
    if not has_exchange(sent):
        return None
    active = dropwhile(lambda ref: ref.system, history.branch())
    stored = [ref for ref in active if ref.is_forgotten or _is_spoken(matcher, history, ref)]
    for skipped in range(min(len(sent), _MOST_SKIPPED)):  # The first may be edits, or a summary.
        match = align(matcher, stored, sent[skipped:], (), "rewind")
        if not match.sent:
            continue
        first = _position_of(matcher, stored[: match.last_sent - match.sent + 1], sent[skipped])
        stop = skipped + match.sent
        edits_opening = first == skipped and _is_edited_opening(len(stored), sent, skipped)
        if not (has_exchange(sent[skipped:stop]) or edits_opening):
            continue
        if first >= skipped and matcher.same(stored[first - skipped], sent[0]):
            first, skipped = first - skipped, 0  # It starts earlier, and has an edit in between.
        shared = stored[first : match.last_sent]
        return Overlap(
            shared,
            start=positions[skipped],
            stop=positions[stop - 1] + 1,
            opens_conversation=first <= skipped,
            reaches_tip=match.last_sent == len(stored),
            is_example=_is_example(matcher, shared),
        )
    return None


def _is_edited_opening(stored: int, sent: Sequence[HostMessage], matched: int) -> bool:
    """Tell whether one of the first two messages, in its old place, is evidence enough.

    It is if the conversation has no more than those, or if it is the reply of a longer history.
    """
    if matched > 1 or sent[1].role != "assistant":
        return False
    return stored == 2 or (matched == 1 and has_exchange(sent[2:]))


def has_exchange(entries: Sequence[HostMessage]) -> bool:
    roles = (entry.role for entry in entries)
    return any(asker != "assistant" and role == "assistant" for asker, role in pairwise(roles))


def _uses_tools(message: NeutralMessage) -> bool:
    return bool(message.calls or message.results)


def _is_spoken(matcher: Matcher, history: History, ref: MessageRef) -> bool:
    if ref.id not in history.uses_tools:
        history.uses_tools[ref.id] = _uses_tools(formats.read(matcher.load(ref).raw))
    return not history.uses_tools[ref.id]


def _position_of(matcher: Matcher, stored: Sequence[MessageRef], entry: HostMessage) -> int:
    latest_first = reversed(range(len(stored)))
    return next((n for n in latest_first if matcher.same(stored[n], entry)), 0)


def _is_example(matcher: Matcher, shared: Sequence[MessageRef]) -> bool:
    latest_first = (matcher.load(ref) for ref in reversed(shared) if not ref.is_forgotten)
    is_given = (GIVEN in each.metadata for each in latest_first if each.role == "assistant")
    last_reply_was_given = next(is_given, False)
    return last_reply_was_given and all(is_given)
