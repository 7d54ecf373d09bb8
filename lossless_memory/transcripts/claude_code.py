"""Claude Code's logs: one event a line, of which only two types hold a message."""

from collections.abc import Iterator

from lossless_memory import times
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import admit
from lossless_memory.transcripts.base import Transcript
from lossless_memory.transcripts.json_values import Located
from lossless_memory.transcripts.normalize_keys import canonical, is_message, lower_keys


def matches(fields: Json) -> bool:
    return "type" in fields and ("sessionid" in fields or is_message(fields.get("message")))


def read(entry: Located) -> Iterator[Transcript]:
    event = lower_keys(entry.value)
    if str(event["type"]).lower() in ("user", "assistant") or is_message(event.get("message")):
        at = times.optional_utc(event.get("timestamp"), f"{entry.where}: timestamp")
        # One reply is written as several events that share its id, so the event's id is used.
        message = admit(canonical(event.get("message")), entry.where, id=event.get("uuid"), at=at)
        # A subagent's turns would come between the main thread's tool calls and their results.
        subagent = event.get("issidechain") is True
        yield Transcript([message], key=f"agent {event.get('agentid')}" if subagent else "main")
