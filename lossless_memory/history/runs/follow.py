"""Decide what a run's messages mean for a conversation: more of it, or another branch."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from lossless_memory.history import forgotten
from lossless_memory.history.append import Additions
from lossless_memory.history.index import MessageRef
from lossless_memory.history.runs.overlap import GIVEN, find_overlap
from lossless_memory.history.strip_injected import HostMessage
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.validate import Incoming, admit, listed

_SHORT_RUN = 32  # Messages. Comparing more one by one is slower than the shortcut of `sync`.


class Step(NamedTuple):
    """Messages to append, or with `is_branch` to make the active branch, as `sync` does."""

    messages: Sequence[Incoming]
    is_branch: bool


def with_ids(messages: object) -> list[Incoming]:
    """Return a run's messages with their ids. Those that name their own are not read yet."""
    return [
        message if isinstance(message, Incoming) else admit(message, f"messages[{n}]")
        for n, message in enumerate(listed(messages, "messages"))
    ]


def by_content(view: View, run: Sequence[Incoming]) -> list[HostMessage]:
    """Return a run's messages as entries that are compared by their words alone."""
    return [HostMessage.of(view, _checked(_without_id(message))) for message in run]


def plan_step(additions: Additions, run: Sequence[Incoming]) -> Step:
    """Return the write after which the active branch ends with the run's messages."""
    if additions.view.erased:
        run = [message for message in run if not _is_forgotten_elsewhere(additions, message)]
    if additions.history.refs:  # A framework's summary says nothing that is not stored.
        run = [message for message in run if message.metadata.get("origin") != "summary"]
    known = [n for n, message in enumerate(run) if additions.find(message.external_id)]
    if not known:
        return _plan_by_content(additions, run)
    first, last = known[0], known[-1]
    if first and _is_stand_in(additions, run[:first], run[first:]):
        run, first, last = run[first:], 0, last - first
    old, new = run[: last + 1], run[last + 1 :]
    if _only_continues(additions, old, new):
        return Step(new, is_branch=False)
    # An id that is new, on a message before a known one, says nothing of whether the message is.
    old = [each if additions.find(each.external_id) else _without_id(each) for each in old]
    earlier = [] if first else _earlier_than_edit(additions, run[0])
    return Step([*earlier, *old, *new], is_branch=True)


def _plan_by_content(additions: Additions, run: Sequence[Incoming]) -> Step:
    entries = by_content(additions.view, run)
    overlap = find_overlap(additions.matcher, additions.history, entries)
    replies = [n for n, entry in enumerate(entries) if entry.role == "assistant"]
    if overlap is None:
        given = [_marked_given(each) if n in replies else each for n, each in enumerate(run)]
        return Step(given, is_branch=False)
    if overlap.is_example and replies[-1] < overlap.stop:
        return Step(run[replies[-1] + 1 :], is_branch=False)
    # The new request keeps its id, by which the rest of the run finds its place.
    request = max(overlap.stop, replies[-1] + 1)
    if request == len(run) - 1 and _is_active_branch(additions, entries[:request]):
        return Step(run[request:], is_branch=False)  # The usual turn.
    messages = [*(entry.incoming for entry in entries[:request]), *run[request:]]
    if overlap.opens_conversation:
        return Step(messages, is_branch=True)
    earlier = _earlier_than(additions, overlap.shared[0])
    return Step([*earlier, *messages[overlap.start :]], is_branch=True)


def _is_active_branch(additions: Additions, entries: Sequence[HostMessage]) -> bool:
    active = additions.history.branch()
    return len(active) == len(entries) and all(map(additions.matcher.same, active, entries))


def _only_continues(additions: Additions, old: Sequence[Incoming], new: Sequence[Incoming]) -> bool:
    """Tell whether the `old` messages are active and unchanged, and the `new` belong at the tip."""
    history = additions.history
    tail = [history.refs[n] for n in history.active[-len(old) :]]
    if tail and tail[-1].external_id == old[-1].external_id:
        return len(old) <= _SHORT_RUN and tail == [additions.known(_checked(m)) for m in old]
    # Another run wrote while this one's model was at work. Its last reply undoes none of that.
    if len(new) != 1 or not _is_final_reply(new[0]):
        return False
    active = set(history.branch())
    return all(additions.known(_checked(message)) in active for message in old)


def _is_final_reply(message: Incoming) -> bool:
    read = formats.read(_checked(message).raw)
    return read.role == "assistant" and not read.calls


def _is_stand_in(
    additions: Additions, leading: Sequence[Incoming], rest: Sequence[Incoming]
) -> bool:
    """Tell whether a run's unknown leading messages replace stored ones, as a summary does.

    That is so if they are fewer than the stored ones. It is also so if the first known message is
    the run's own request, since they were compared when that was stored.
    """
    ref = additions.find(rest[0].external_id)
    if ref is not None and len(_ancestors(additions, ref)) > len(leading):
        return True
    authors = (_checked(message).role for message in rest)
    return next(authors) == "user" and "user" not in authors


def _earlier_than_edit(additions: Additions, first: Incoming) -> list[Incoming]:
    """Return what precedes a run's first message, unless `sync` can find that place by itself."""
    ref = additions.known(_checked(first))
    if ref in additions.history.branch():
        return []
    ref = ref or additions.find(first.external_id)
    return _earlier_than(additions, ref) if ref else []


def _earlier_than(additions: Additions, ref: MessageRef) -> list[Incoming]:
    kept = (each for each in _ancestors(additions, ref) if not each.is_forgotten)
    return [Incoming(additions.matcher.load(each).raw, each.external_id) for each in kept]


def _ancestors(additions: Additions, ref: MessageRef) -> list[MessageRef]:
    """Return the messages before one: on the active branch, or on the one that it was left on."""
    history = additions.history
    active = history.branch()
    positions = {each.id: n for n, each in enumerate(active)}
    if ref.id in positions:
        return active[: positions[ref.id]]
    by_id = {each.id: each for each in history.refs}
    left: list[MessageRef] = []
    parent = ref.parent
    while parent in by_id and parent not in positions:
        left.append(by_id[parent])
        parent = by_id[parent].parent
    shared = active[: positions[parent] + 1] if parent in positions else []
    return [*shared, *reversed(left)]


def _is_forgotten_elsewhere(additions: Additions, message: Incoming) -> bool:
    if message.external_id is None or additions.find(message.external_id):
        return False
    return forgotten.is_forgotten_anywhere(additions.matcher, _checked(message))


def _checked(message: Incoming) -> Incoming:
    return admit(message, "A message of the run")


def _without_id(message: Incoming) -> Incoming:
    return attrs.evolve(message, external_id=None)


def _marked_given(message: Incoming) -> Incoming:
    return attrs.evolve(message, metadata={**message.metadata, GIVEN: True})
