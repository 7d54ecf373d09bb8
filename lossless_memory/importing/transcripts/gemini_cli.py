"""Gemini CLI's sessions: JSON Lines of records and patches, or one document in older versions."""

from collections.abc import Iterator

from lossless_memory.importing.transcripts import logs
from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    name_after_id,
    object_fields,
    objects,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import keyword, lower_keys
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import envelopes, times

IS_LOG = True

_NOTICES = ("<session_context>", "This is the Gemini CLI. We are setting up the context")
_SUMMARIES = ("<state_snapshot>", "<scratchpad>")


def matches(fields: Json) -> bool:
    is_header = "sessionid" in fields and ("projecthash" in fields or "starttime" in fields)
    return is_header and "type" not in fields and "role" not in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    session = _Records()
    for entry in entries:
        line = object_fields(entry)
        if matches(line):
            started = times.optional_utc(line.get("starttime"), f"{entry.where}: startTime")
            name = name_after_id("gemini", line["sessionid"], started)
            if name != session.structure.name:
                yield from session.flush()
                session = _Records(name, subagent=line.get("kind") == "subagent")
        # A patch that removes or replaces messages only changes what the model is sent.
        listed = line.get("messages") or lower_keys(line.get("$set")).get("messages")
        for record in [line, *map(lower_keys, objects(listed))]:
            if record.get("id") and keyword(record.get("type")) in ("user", "gemini"):
                yield from session.write(record, entry)
        if "$rewindto" in line:
            yield from session.rewind(str(line["$rewindto"]))
    yield from session.flush()


class _Records:
    """Turns records into messages that never change: the reply, each call and each result.

    A record is written again each time it grows, so it is held until the next one comes.
    """

    def __init__(self, name: str = "", *, subagent: bool = False) -> None:
        self.structure = Structure(name=name, by_id=True, editable=True)
        self._subagent = subagent
        self._held: tuple[Json, Entry] | None = None
        self._messages: dict[str, list[str]] = {}  # The ids of each record's messages.
        self._answered: set[object] = set()

    def write(self, record: Json, entry: Entry) -> Iterator[Item]:
        if self._held and self._held[0]["id"] != record["id"]:
            yield from self.flush()
        self._held = record, entry

    def rewind(self, id: str) -> Iterator[Item]:
        """Take a record and all after it off the branch. An unknown id takes them all."""
        yield from self.flush()
        records = list(self._messages)
        for record in records[records.index(id) if id in records else 0 :]:
            self.structure.inactive.update(self._messages.pop(record))

    def flush(self) -> Iterator[Item]:
        if self._held:
            (record, entry), self._held = self._held, None
            ids = self._messages.setdefault(str(record["id"]), [])
            for message in self._split(record, entry):
                ids.append(str(message.external_id))
                yield self.structure, message

    def _split(self, record: Json, entry: Entry) -> Iterator[Incoming]:
        def message(role: str, parts: list[Json], id: str, origin: str = "") -> Incoming:
            raw, at = {"role": role, "parts": parts}, record.get("timestamp")
            return logs.log_message(raw, entry, id, at, origin=origin, subagent=self._subagent)

        id, parts = str(record["id"]), _parts(record.get("content"))
        said = [part for part in parts if not {"functionCall", "functionResponse"} & {*part}]
        if keyword(record["type"]) == "user":
            yield from (message("user", [part], key) for key, part in self._results(id, parts))
            words = logs.content_without_injected(said)
            if words:
                text = "\n".join(map(logs.first_text, words))
                yield message("user", words, id, self._origin(text))
            return
        thoughts = [_thought(each) for each in objects(record.get("thoughts"))]
        if thoughts:
            yield message("model", thoughts, f"{id}/thoughts")
        if said:
            yield message("model", said, id)
        calls = [lower_keys(call) for call in objects(record.get("toolcalls"))]
        for n, call in enumerate(calls):
            asked = {"id": call.get("id"), "name": call.get("name"), "args": call.get("args") or {}}
            yield message("model", [{"functionCall": asked}], f"{id}/call-{n}")
        results = [part for call in calls for part in _parts(call.get("result"))]
        yield from (message("user", [part], key) for key, part in self._results(id, results))

    def _results(self, id: str, parts: list[Json]) -> Iterator[tuple[str, Json]]:
        """Yield each new result with an id. Both the reply and the next record hold a result."""
        for part in parts:
            response = lower_keys(part.get("functionResponse"))
            key = f"result-{logs.digest(response.get('id') or id, response)}"
            answered = str(response.get("id") or key)
            if response and answered not in self._answered:
                self._answered.add(answered)
                yield key, part

    def _origin(self, text: str) -> str:
        if text.lstrip().startswith(_NOTICES) or envelopes.is_empty(text):
            return "meta"
        if text.lstrip().startswith(_SUMMARIES):
            return "summary"
        return "delegation" if self._subagent else ""


def _parts(content: object) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    found = objects([{"text": part} if isinstance(part, str) else part for part in parts])
    return [part for part in found if part and part.get("text") != ""]


def _thought(thought: Json) -> Json:
    words = (str(thought.get(key) or "").strip() for key in ("subject", "description"))
    return {"text": "\n".join(filter(None, words)), "thought": True}
