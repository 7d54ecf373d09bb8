"""Tell a user who says forgotten words anew from a host that replays them, where no id does.

A history that grows one turn at a time is being said now, whatever its words. To take it for a
replay would lose a returning user's question.
"""

from collections.abc import Sequence
from itertools import pairwise

from lossless_memory.history.forgotten import remains
from lossless_memory.history.index import MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import (
    Entry,
    HostMessage,
    ReturnedSummary,
    is_host_request,
    is_reply,
)
from lossless_memory.history.sync.alignment import Match

_LONGEST_STOCK_PHRASE = 12  # Characters.


def starts_afresh(matcher: Matcher, stored: Sequence[MessageRef], sent: Sequence[Entry]) -> bool:
    """Tell whether a history is one new message, after a conversation that was all forgotten.

    It may have a forgotten one's words, unless those are what a host would still hold: the last
    message, or the opening one if the user never went on from there.
    """
    if len(sent) != 1 or not stored or not all(ref.is_forgotten for ref in stored):
        return False
    entry = sent[0]
    if not isinstance(entry, HostMessage) or entry.stored_as or entry.excerpts:
        return False
    if matcher.same(stored[-1], entry):
        return False
    if matcher.same(stored[0], entry):
        later_roles = (remains(matcher.view, ref)["role"] for ref in stored[1:])
        return entry.role == "user" and "user" in later_roles
    return any(matcher.same(ref, entry) for ref in stored)


def is_stock_phrase(entry: Entry) -> bool:
    """Tell whether an entry is one such as "Hi" or "Done.", which may be said at any time."""
    if not isinstance(entry, HostMessage):
        return False
    said = entry.signatures.given.removeprefix(entry.role).strip()
    return len(said) <= _LONGEST_STOCK_PHRASE and not any(map(str.isdigit, said))


def restore(
    matcher: Matcher,
    stored: Sequence[MessageRef],
    sent: list[Entry],
    marked: list[Entry],
    match: Match,
) -> list[Entry]:
    """Return the `marked` history, with what is said anew put back as it was `sent`."""
    is_new_start = not match.sent and all(ref.is_forgotten for ref in stored)
    if is_new_start and not _is_old_history(marked, stored):
        return sent
    turn = _last_turn(sent[match.sent :])
    if turn and _answers_new_reply(matcher, stored, turn, marked[-len(turn) :]):
        return [*marked[: -len(turn)], *turn]
    return marked


def _is_old_history(marked: Sequence[Entry], stored: Sequence[MessageRef]) -> bool:
    """Tell a replay of a forgotten conversation from a new one that repeats a line of it.

    A replay has our summary, two forgotten messages in a row, or one in its old place or last.
    """
    if any(isinstance(entry, ReturnedSummary) for entry in marked):
        return True
    if marked[-1:] == stored[-1:]:
        return True
    if any(entry == ref for entry, ref in zip(marked, stored, strict=False)):
        return True
    return any(
        isinstance(first, MessageRef) and isinstance(second, MessageRef)
        for first, second in pairwise(marked)
    )


def _last_turn(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Return the user's last request, with the reply before it and all that follows it."""
    for position in reversed(range(1, len(entries))):
        if is_host_request(entries[position]):
            return entries[position - 1 :] if is_reply(entries[position - 1]) else []
    return []


def _answers_new_reply(
    matcher: Matcher, stored: Sequence[MessageRef], turn: Sequence[Entry], marked: Sequence[Entry]
) -> bool:
    """Tell whether the request of `turn` was marked as a forgotten one, amid later messages.

    The branch's last message is excepted, since a host that compresses keeps it. So is a file.
    """
    if matcher.by_time or len(marked) < len(turn):
        return False
    reply, request, *answer = marked
    if not isinstance(request, MessageRef) or not request.is_forgotten or request in stored[-1:]:
        return False
    if [reply, *answer] != [turn[0], *turn[2:]]:  # They were marked too.
        return False
    live = [ref for ref in stored if not ref.is_forgotten]
    if any(matcher.same(ref, reply) for ref in live if ref.seq < request.seq):
        return False
    return not any(matcher.same(ref, entry) for entry in answer for ref in live)
