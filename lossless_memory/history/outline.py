"""The shape of a conversation as ids, for reading a long one a page at a time."""

import attrs

from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.view import View
from lossless_memory.text import validation


@attrs.frozen(kw_only=True)
class Outline:
    """The ids of a conversation's `messages` in order, and of those on the `active` branch.

    `summaries` has the ids of the highest summaries over that branch, oldest first.
    """

    messages: tuple[str, ...] = attrs.field(repr=validation.brief)
    active: tuple[str, ...] = attrs.field(repr=validation.brief)
    summaries: tuple[str, ...]
    continues: str | None = None
    """The id of the conversation that this one carries on."""


def outline(view: View, conversation: str) -> Outline:
    index = view.project(ConversationIndex)
    history = index.history(conversation)
    messages = tuple([ref.id for ref in history.refs if not ref.is_forgotten])
    cover = index.cover(history) if index.extents else ()
    return Outline(
        messages=messages,
        active=tuple([ref.id for ref in history.live]),
        summaries=tuple(id for id in cover if id in index.extents),
        continues=index.continues(conversation),
    )
