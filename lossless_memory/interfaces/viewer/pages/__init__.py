"""What each page shows. A function returns the values for the template of its own name."""

from collections.abc import Callable

from lossless_memory.interfaces.viewer.pages.conversations import (
    context,
    conversation,
    conversations,
    summaries,
)
from lossless_memory.interfaces.viewer.pages.forgetting import forget
from lossless_memory.interfaces.viewer.pages.records import record
from lossless_memory.interfaces.viewer.pages.scope import notes, overview
from lossless_memory.interfaces.viewer.pages.searching import search
from lossless_memory.interfaces.viewer.visit import Shown, Visit

PAGES: dict[str, Callable[[Visit], Shown]] = {"/": overview} | {
    f"/{page.__name__}": page
    for page in (conversations, conversation, summaries, context, search, notes, record, forget)
}
