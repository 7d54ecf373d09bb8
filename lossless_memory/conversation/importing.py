"""Storing the conversations of a transcript file, all in one commit."""

from collections import Counter
from collections.abc import Sequence

import attrs

from lossless_memory.conversation.appending import Additions
from lossless_memory.conversation.syncing import Sync
from lossless_memory.formats.transcripts import Transcript
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.records.conversation import Branch, Message


@attrs.frozen(kw_only=True)
class Imported:
    """One conversation of a file: how many `messages` it has, and how many were new."""

    conversation: str
    messages: int
    added: int


def import_transcripts(journal: Journal, transcripts: Sequence[Transcript]) -> list[Imported]:
    def plan(view: View) -> list[Message | Branch]:
        records = []
        for transcript in transcripts:
            sync = Sync(Additions(view, transcript.conversation, journal.now()))
            for branch in transcript.branches:
                sync.follow(branch, "rewind" if len(transcript.branches) > 1 else "import")
            records += sync.records()
        return records

    added = Counter(r.conversation for r in journal.commit(plan) if isinstance(r, Message))
    return [
        Imported(
            conversation=each.conversation, messages=_size(each), added=added[each.conversation]
        )
        for each in transcripts
    ]


def _size(transcript: Transcript) -> int:
    """Count messages once, though branches share those before their fork."""
    return len({m.external_id or id(m) for branch in transcript.branches for m in branch})
