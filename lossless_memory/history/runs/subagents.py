"""A sub-agent's conversation is named after its parent's, and is forgotten with that."""

import hashlib
import re

from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.journal.view import View

_LONGEST_PARENT = 200  # Characters. The whole has to be a valid name.


def subagent_conversation(parent: object, call: str) -> str:
    """Name a sub-agent's conversation after its parent's, and the call that started it."""
    suffix = f"subagent-{hashlib.blake2b(f'{parent} {call}'.encode(), digest_size=6).hexdigest()}"
    return suffix if parent is None else f"{str(parent)[:_LONGEST_PARENT]}-{suffix}"


def messages_with_theirs(view: View, conversation: str) -> list[MessageRef]:
    """Return the messages of a conversation, and then those of its sub-agents and of theirs."""
    index = view.project(ConversationIndex)
    pattern = re.compile(re.escape(conversation) + "(?:-subagent-[0-9a-f]{12})+")
    names = [conversation, *filter(pattern.fullmatch, index)]
    return [ref for name in names for ref in index.history(name).refs]
