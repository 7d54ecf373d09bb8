"""Storing the conversations of a transcript file, all in one commit."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import attrs

from lossless_memory.conversation.append import Additions
from lossless_memory.conversation.sync.plan import Sync
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.records.conversation import Branch, Message
from lossless_memory.transcripts.base import Transcript


@attrs.frozen(kw_only=True)
class Imported:
    """One conversation of a file: how many `messages` it has, and how many were new."""

    conversation: str
    messages: int
    added: int


def import_transcripts(journal: Journal, transcripts: Sequence[Transcript]) -> list[Imported]:
    def plan(view: View) -> list[Message | Branch]:
        return [record for each in transcripts for record in _plan(view, each, journal.now())]

    added = Counter(r.conversation for r in journal.commit(plan) if isinstance(r, Message))
    return [
        Imported(conversation=t.conversation, messages=_count(t), added=added[t.conversation])
        for t in transcripts
    ]


def _count(transcript: Transcript) -> int:
    messages = [*transcript.history, *(node.message for node in transcript.tree)]
    return len({message.external_id or id(message) for message in messages})


def _plan(view: View, transcript: Transcript, now: datetime) -> list[Message | Branch]:
    additions = Additions(view, transcript.conversation, now, by_time=True)
    sync = Sync(additions)
    for node in transcript.tree:
        if not additions.known(node.message):
            parent = node.parent and additions.known(node.parent.message)
            additions.add(node.message, parent.id if parent else None)
    sync.follow(transcript.history, "rewind" if transcript.tree else "import")
    return sync.records()
