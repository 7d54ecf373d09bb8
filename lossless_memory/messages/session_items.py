"""Store the items of an Agents SDK session as messages, and get the very same items back."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence

from lossless_memory.errors import InvalidInput
from lossless_memory.messages import formats
from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import NeutralMessage, joined_text
from lossless_memory.messages.formats.openai import is_chat_message
from lossless_memory.messages.formats.responses import ITEMS, Responses
from lossless_memory.messages.turns import pair
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import validation


class SessionFormat(Responses):
    """The Responses format, but what is not cut short goes back exactly as it was stored.

    The SDK makes the request valid, and may yet supply the output of a call that has none.
    """

    verbatim = True

    def render(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        stored = [_stored_items(message.raw) for message in turn]
        if all(stored) and all(m.parts == formats.read(m.raw).parts for m in turn):
            return copy.deepcopy([item for items in stored for item in items])
        paired, omitted = pair(turn)
        return super().render(turn if omitted else paired)

    def id_fields(self, message: Json) -> Iterable[IdField]:
        return ()


FORMAT = SessionFormat()


def to_messages(items: object) -> list[Incoming]:
    """Check and copy items. Their ids are not ours: the SDK gives many the same one."""
    copied = validation.json_value(items, "items")
    if not isinstance(copied, list) or not all(isinstance(item, dict) for item in copied):
        raise InvalidInput(
            f"items must be a list of Responses items, not {validation.brief(items)}."
        )
    for n, item in enumerate(copied):
        if "role" in item and not FORMAT.matches(item):
            formats.named("openai").check(item, f"items[{n}]")
        FORMAT.check(item, f"items[{n}]")
    return [Incoming(item if _is_message(item) else _wrapped(item)) for item in copied]


def held_by(raw: Json) -> list[Json]:
    """Return a message's items. One that was stored in another format is translated."""
    message = formats.read(raw)
    items = FORMAT.render([message])
    return items or [{"role": "user" if message.role == "tool" else message.role, "content": ""}]


def without_orphans(items: Sequence[Json]) -> list[Json]:
    """Leave out what the Responses API refuses: half a tool exchange, and unused reasoning."""
    kept, calls = list[Json](), set[str]()
    uses = Counter(str(item.get("call_id")) for item in items)
    last_said = max((n for n, item in enumerate(items) if "role" in item), default=0)
    for n, item in enumerate(items):
        is_unanswered = item.get("type") == "function_call" and uses[str(item.get("call_id"))] < 2
        if is_unanswered and n < last_said:  # A later call may still be waiting for its output.
            continue
        is_output = str(item.get("type")).endswith("_call_output")
        if is_output and str(item.get("call_id")) not in calls:
            continue
        if item.get("role") == "user":
            while kept and kept[-1].get("type") == "reasoning":
                kept.pop()
        calls.add(str(item.get("call_id")))
        kept.append(item)
    return kept


def is_encrypted(raw: Json) -> bool:
    """Tell whether a message holds an envelope of the SDK's `EncryptedSession`."""
    return any("__enc__" in item for item in _stored_items(raw))


def _is_message(item: Json) -> bool:
    """Tell whether an item, stored as it is, would be read back as a Responses item."""
    if ITEMS in item or "at" in item:
        return False
    if formats.detect(item).name == FORMAT.name:
        return True
    plain = item.keys() <= {"role", "content", "type"} and isinstance(item.get("content"), str)
    return plain and item.get("role") in ("user", "assistant", "system", "developer")


def _wrapped(item: Json) -> Json:
    role = item["role"] if is_chat_message(item) else "assistant"
    carrier = {"role": role, "content": "", ITEMS: [item]}
    return carrier | {"content": joined_text(FORMAT.read(carrier).parts)}


def _stored_items(raw: Json) -> list[Json]:
    held = raw.get(ITEMS)
    if isinstance(held, list):
        return held
    return [raw] if _is_message(raw) else []
