"""What a context says of the turns that it shows word for word: their day, and what has changed.

They follow the dated profile. Without a remark, an old turn would read as the latest word.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from lossless_memory.context.prompt.blocks import Remark
from lossless_memory.context.prompt.render import RenderedItem, Renderer
from lossless_memory.facts.status import Facts


def for_history(
    history: Sequence[RenderedItem], facts: Facts, renderer: Renderer, today: date
) -> list[Remark]:
    """Return a remark for each user's turn that starts another day, or has an outdated fact."""
    flagged, remarks, last_day = outdated(history, facts), [], today
    for id, day in days(history, renderer):
        if day != last_day or id in flagged:
            remarks.append(Remark(id, day if day != last_day else None, id in flagged))
        last_day = day
    return remarks


def days(history: Iterable[RenderedItem], renderer: Renderer) -> Iterator[tuple[str, date]]:
    """Yield the id and the local day of each of the user's turns."""
    for item in filter(_is_users, history):
        yield item.records[0].id, renderer.local(item.records[0].at).date()


def outdated(history: Iterable[RenderedItem], facts: Facts) -> set[str]:
    """Return the ids of the user's turns in which something is superseded."""
    said = (item.records[0] for item in filter(_is_users, history))
    return {message.id for message in said if facts.flags(message)}


def _is_users(item: RenderedItem) -> bool:
    return not item.summary and bool(item.messages) and item.messages[0].role == "user"
