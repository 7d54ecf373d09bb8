"""What a form asks to forget. The preview and the deed read it in the same way."""

import hashlib

from lossless_memory import Receipt
from lossless_memory.interfaces.viewer.visit import Visit


def forget(visit: Visit, *, dry_run: bool) -> Receipt:
    """Forget the whole scope, a conversation, or a record and perhaps its echoes."""
    if visit.text("everything"):
        return visit.memory.forget_scope(dry_run=dry_run)
    if conversation := visit.text("conversation"):
        return visit.memory.conversation(conversation).forget(dry_run=dry_run)
    id, echoes = visit.fields.get("id", ""), bool(visit.text("echoes"))
    return visit.memory.forget(id, dry_run=dry_run, echoes=echoes)


def digest(receipt: Receipt) -> str:
    """Identify the records of a preview, to tell later whether they are still the same."""
    return hashlib.sha256(" ".join(receipt.ids).encode()).hexdigest()
