"""Find the conversation that a run continues, when the run does not say."""

from collections.abc import Sequence

from lossless_memory.history.forgotten import SHORTEST_UNIQUE_ID
from lossless_memory.history.index import ConversationIndex, History, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.runs.follow import by_content
from lossless_memory.history.runs.overlap import find_overlap, has_exchange
from lossless_memory.history.strip_injected import HostMessage
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming

_MOST_COMPARED = 32  # Conversations.


def conversation_of(view: View, run: Sequence[Incoming]) -> str | None:
    """Return the conversation that shares most with a run. Of equals, one that ends there wins."""
    index = view.project(ConversationIndex)
    ids = {each.external_id for each in run if len(each.external_id or "") >= SHORTEST_UNIQUE_ID}
    for name, _, last in index.ends():
        if last.external_id in ids:
            return name
    entries = by_content(view, run)
    if not has_exchange(entries):
        return None
    best, best_fit = None, (0, False)
    for name in _candidates(view, index, entries)[:_MOST_COMPARED]:
        history = index.history(name)
        overlap = find_overlap(Matcher(view, history), history, entries)
        if overlap is None or overlap.is_example:
            continue
        fit = overlap.stop - overlap.start, overlap.reaches_tip
        if fit > best_fit:
            best, best_fit = name, fit
    return best


def _candidates(view: View, index: ConversationIndex, run: Sequence[HostMessage]) -> list[str]:
    """Return the conversations that end or start as the run does, or else all. The newest lead.

    Only two messages of each are read, and those once.
    """
    matcher = Matcher(view, view.attach(_candidates, History))
    hashes = {hash(signature) for entry in run for signature in entry.signatures}
    last_reply = next(entry for entry in reversed(run) if entry.role == "assistant")

    def is_in_run(ref: MessageRef, likeliest: HostMessage) -> bool:
        if ref.is_forgotten:
            return matcher.same(ref, likeliest)
        return matcher.content_hash(ref) in hashes

    ranked = []
    for name, first, last in index.ends():
        ends_there, starts_there = is_in_run(last, last_reply), is_in_run(first, run[0])
        ranked.append((ends_there, starts_there, last.seq, name))
    ranked.sort(reverse=True)
    alike = [name for ends_there, starts_there, _, name in ranked if ends_there or starts_there]
    return alike or [name for *_, name in ranked]
