"""Run a context's searches, once for each request.

The steps of a tool loop get the same hits again, which keeps the provider's prompt cache.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import attrs

from lossless_memory.context import queries
from lossless_memory.context.prompt.layout import ContextRequest, Layout
from lossless_memory.context.relevance import Relevance
from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.notes.state import NoteState
from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records import types_with
from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.journal.records.conversation import Branch
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.view import View
from lossless_memory.recall.results import Recall
from lossless_memory.text import validation

_SHORT_HIT, _LONG_HIT = 40, 160  # Tokens. A hit is at most a passage.
_SAMPLE_TURNS = 4
_MOST_HITS = 200
_FOLLOW_UP_HITS = 10
_KEPT_SEARCHES = 32
_CHANGE_HITS = {*types_with(Trait.CONTENT), *NoteState.types, Tombstone.type, Branch.type}


def search(
    services: ScopeServices,
    request: ContextRequest,
    layout: Layout,
    query: str | bool,
    relevance: Relevance,
) -> Sequence[Recall]:
    """Search for `query`, or if that is True for the conversation's open request."""
    shared_heads = list(map(_head, services.shared))
    with services.journal.read() as view:
        history = view.project(ConversationIndex).history(request.conversation)
        texts = [query] if isinstance(query, str) else queries.from_conversation(view, history)
        key, head = (texts, relevance.options, request.budget, shared_heads), view.head
        last = view.project(_LastSearches).by_conversation.get(request.conversation)
        if last and last.key == key and layout.tool_loop and last.is_current(view, history):
            return last.found
    seen = layout.seen
    most = min(request.budget // _tokens_per_hit(layout) + 10, _MOST_HITS)
    if "k" in relevance.options:  # Hits that the history shows anyway do not count.
        most = min(relevance.options["k"] + len(seen), validation.MAX_K)
    found = [relevance.search(services.recall, text, most) for text in texts[:1]]
    for text in texts[1:]:
        wider = relevance.search(services.recall, text, 2 * _FOLLOW_UP_HITS)
        new = tuple(hit for hit in wider if hit.id not in seen)
        found.append(attrs.evolve(wider, hits=new[:_FOLLOW_UP_HITS]))
    if not any(each.errors for each in found):
        with services.journal.read() as view:
            view.project(_LastSearches).keep(request.conversation, _LastSearch(key, head, found))
    return found


def _tokens_per_hit(layout: Layout) -> int:
    """Guess from the recent turns, since hits that will find no room are costly to make."""
    turns = [min(item.tokens, _LONG_HIT) for item in layout.history if not item.summary]
    return max(sum(turns) // max(len(turns), _SAMPLE_TURNS), _SHORT_HIT)


def _head(journal: Journal) -> int:
    with journal.read() as view:
        return view.head


class _LastSearch(NamedTuple):
    key: object
    head: int
    found: Sequence[Recall]

    def is_current(self, view: View, history: History) -> bool:
        """Tell whether the scope has gained nothing since but this conversation's own messages."""
        own = takewhile(lambda ref: ref.seq > self.head, reversed(history.refs))
        return len(list(own)) == len(list(view.seqs(*_CHANGE_HITS, after=self.head)))


class _LastSearches:
    """A projection of no records, so that a `forget` empties it."""

    types = ()

    def __init__(self) -> None:
        self.by_conversation: dict[str, _LastSearch] = {}

    def apply(self, seq: int, record: Record) -> None:
        pass

    def keep(self, conversation: str, last: _LastSearch) -> None:
        self.by_conversation.pop(conversation, None)
        self.by_conversation[conversation] = last
        if len(self.by_conversation) > _KEPT_SEARCHES:
            del self.by_conversation[next(iter(self.by_conversation))]
