"""The calls that forget: what each selects, and what its receipt says will stay."""

from collections.abc import Callable, Container, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import attrs

from lossless_memory.facts.status import Facts
from lossless_memory.forgetting import cascade
from lossless_memory.forgetting.copies import with_copies
from lossless_memory.forgetting.erasure import Receipt, erase
from lossless_memory.history.index import ConversationIndex
from lossless_memory.history.runs import subagents
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View

if TYPE_CHECKING:
    from lossless_memory.recall.index.scope_index import ScopeIndex

ReadIndex: TypeAlias = Callable[[Journal], AbstractContextManager[tuple[View, "ScopeIndex"]]]

_MOST_SEARCHED = 500  # Of a conversation's messages by the user, the latest.


@attrs.frozen
class Forgetting:
    """Forgets in one scope. Each call returns a receipt, and with `dry_run` changes nothing."""

    journal: Journal
    read_index: ReadIndex

    def records(self, ids: Sequence[str], *, echoes: bool, dry_run: bool) -> Receipt:
        """Erase these records, their copies on other branches, and with `echoes` their echoes."""
        with self.read_index(self.journal) as (view, index):
            repeating, related = _find_echoes(view, index, ids, leaving=())
            quoted = _quoted_records(view, index)
        named = [*ids, *repeating] if echoes else ids

        def select(view: View) -> cascade.Selection:
            return _with_neighbours(view, cascade.named(view, with_copies(view, named), quoted))

        return _listing(erase(self.journal, select, dry_run=dry_run), repeating, related)

    def conversation(self, id: str, *, dry_run: bool) -> Receipt:
        """Erase all branches of a conversation, with what it inherited and its sub-agents'."""

        def select(view: View) -> cascade.Selection:
            ids = [ref.id for ref in subagents.messages_with_theirs(view, id)]
            return _with_neighbours(view, cascade.named(view, ids, quoted, swept=True))

        with self.read_index(self.journal) as (view, index):
            seqs = [ref.seq for ref in view.project(ConversationIndex).history(id).refs]
            latest_first = view.records(reversed(seqs))
            said = (r.id for r in latest_first if isinstance(r, Message) and r.author == "user")
            searched = list(islice(said, _MOST_SEARCHED))
            repeating, related = _find_echoes(view, index, searched, leaving=set(seqs))
            quoted = _quoted_records(view, index)
        return _listing(erase(self.journal, select, dry_run=dry_run), repeating, related)

    def older_than(self, moment: datetime, *, dry_run: bool) -> Receipt:
        with self.read_index(self.journal) as (view, index):
            quoted = _quoted_records(view, index)
        select = partial(cascade.older_than, moment=moment, quoted=quoted)
        return erase(self.journal, select, dry_run=dry_run)

    def everything(self, *, dry_run: bool) -> Receipt:
        return erase(self.journal, cascade.everything, dry_run=dry_run)


def _find_echoes(
    view: View, index: "ScopeIndex", ids: Sequence[str], leaving: Container[int]
) -> tuple[list[str], list[str]]:
    from lossless_memory.forgetting import echoes  # It loads numpy.

    return echoes.find(view, index, ids, leaving)


def _quoted_records(view: View, index: "ScopeIndex") -> cascade.Quoted:
    from lossless_memory.forgetting import tool_results  # It loads numpy.

    return tool_results.quoted_records(view, index)


def _with_neighbours(view: View, selection: cascade.Selection) -> cascade.Selection:
    """Also list what stays beside each erased note: its sources, and its other versions."""
    facts, linked = Facts(view), list(selection.related)
    for note in view.records(seq for seq in selection.seqs if view.types[seq] == Note.type):
        linked += [*note.sources, *facts.versions(note.id)]
    related = [id for id in linked if id in view and view.types[view.seq(id)] in CONTENT_TYPES]
    return attrs.evolve(selection, related=tuple(related))


def _listing(receipt: Receipt, echoes: Sequence[str], related: Sequence[str]) -> Receipt:
    """Return the receipt with those of the echoes and the related records that stay."""
    erased = set(receipt.ids)
    listed = erased.union(echoes)
    others = dict.fromkeys(id for id in (*receipt.related, *related) if id not in listed)
    staying = tuple(id for id in echoes if id not in erased)
    return attrs.evolve(receipt, echoes=staying, related=tuple(others))
