"""The preview of a forget. The deed reads its form in the same way."""

import hashlib

from lossless_memory import Message, Note, Receipt, Source, Summary
from lossless_memory.interfaces.viewer.visit import Paging, Shown, Visit

_SHOWN_FIRST = [kind.prefix for kind in (Note, Source, Message, Summary)]


def forget(visit: Visit) -> Shown:
    """Show all that would go, and what repeats it or is close to it and would stay."""
    receipt = erase(visit, dry_run=True)
    going = sorted(receipt.ids, key=lambda id: (id != visit.text("id"), _place(id)))
    staying = [*receipt.echoes, *receipt.related]
    paging = Paging.of(visit, len(going))
    staying_paging = Paging.of(visit, len(staying), field="staying_page")
    return {
        "receipt": receipt,
        "preview": digest(receipt),
        "going": list(visit.records(going[paging.window])),
        "paging": paging,
        "staying": list(visit.records(staying[staying_paging.window])),
        "staying_paging": staying_paging,
        "also_shortened": _also_shortened(visit, receipt),
    }


def erase(visit: Visit, *, dry_run: bool) -> Receipt:
    """Forget the whole scope, a conversation, or a record and perhaps its echoes."""
    if visit.text("everything"):
        return visit.memory.forget_scope(dry_run=dry_run)
    conversation = visit.text("conversation")
    if conversation:
        return visit.memory.conversation(conversation).forget(dry_run=dry_run)
    id, echoes = visit.fields.get("id", ""), bool(visit.text("echoes"))
    return visit.memory.forget(id, dry_run=dry_run, echoes=echoes)


def digest(receipt: Receipt) -> str:
    """Identify the records of a preview, to tell later whether they are still the same."""
    return hashlib.sha256(" ".join(receipt.ids).encode()).hexdigest()


def _place(id: str) -> int:
    prefix = id.partition("_")[0]
    return _SHOWN_FIRST.index(prefix) if prefix in _SHOWN_FIRST else len(_SHOWN_FIRST)


def _also_shortened(visit: Visit, receipt: Receipt) -> dict[str, int]:
    """Return the other conversations that lose messages with the named one, and how many."""
    named, memory = visit.text("conversation"), visit.memory
    if named is None:
        return {}
    going, lost = set(receipt.ids), {}
    for id in memory.conversations():
        count = len(going.intersection(memory.conversation(id).outline().messages))
        if count and id != named:
            lost[id] = count
    return lost
