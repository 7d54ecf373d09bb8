"""Finding a record among a scope's journal and the shared ones that it only reads."""

from collections.abc import Iterable, Sequence

from lossless_memory.errors import NotFound
from lossless_memory.journal.journal import Journal


def holder(own: Journal, shared: Sequence[Journal], id: object) -> Journal:
    """Return the first journal that has or had this id, or else `own`, which will refuse it."""
    if shared and isinstance(id, str):
        for journal in (own, *shared):
            with journal.read() as view:
                if view.find(id):
                    return journal
    return own


def refuse_shared(own: Journal, shared: Sequence[Journal], ids: Iterable[object]) -> None:
    """Explain why a write cannot name a shared record. It would fail anyway, as an unknown id."""
    for id in ids:
        journal = holder(own, shared, id)
        if journal is not own:
            raise NotFound(
                f"The record {id} is in the scope {journal.scope!r}, which {own.scope!r} only "
                "reads. It cannot be changed, forgotten or used as a source here: leave it out."
            )
