"""Find the stored results of our own tools, which quote the records whose ids they give."""

import re

from lossless_memory.journal.records.base import ID_PATTERN
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.recall.index import traits
from lossless_memory.recall.index.arrays import distinct
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.index.traits import PassageTrait


def quoted_records(view: View, index: ScopeIndex) -> dict[str, set[str]]:
    """Return the ids that each such result names, by the id of its message.

    A message that also holds the user's words, or another tool's result, is no mere copy.
    """
    table = index.table
    is_ours = table.traits[: table.size] & PassageTrait.OWN_TOOL > 0
    seqs = distinct(table.seq[: table.size][is_ours]).tolist()
    return {
        message.id: set(re.findall(ID_PATTERN, message.text))
        for message in view.records(seqs)
        if isinstance(message, Message) and traits.has_only_our_results(message, view.get_or_none)
    }
