"""Planning the import of a conversation by matching its messages' text with what is stored."""

from collections.abc import Sequence
from datetime import datetime

from lossless_memory.history.append import Additions
from lossless_memory.history.signatures import Signatures
from lossless_memory.history.sync.plan import plan_sync
from lossless_memory.importing.copies import without_forgotten_of_namesakes
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming


def plan_by_text(
    view: View, name: str, messages: Sequence[Incoming], now: datetime, position: int
) -> list[Record]:
    """Return the records that add these messages.

    If they are not the file's first, they are expected at `position` of the active branch.
    """
    additions = Additions(view, name, now, from_file=True)
    if position:
        history, matched = additions.history, 0
        for index, message in zip(history.active[position:], messages, strict=False):
            if not additions.matcher.same_content(history.refs[index], Signatures(message.raw)):
                break
            matched += 1
        messages = messages[matched:]
        if not messages or position + matched >= len(history.active):
            for message in messages:
                additions.append(message)
            return [*additions.messages]
    else:
        messages = without_forgotten_of_namesakes(view, name, messages)
    return [*plan_sync(additions, messages, "import").records()]
