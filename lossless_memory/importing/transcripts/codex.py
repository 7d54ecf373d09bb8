"""Codex's rollout logs. Their `response_item` lines hold all that was said, as Responses items."""

import re
from collections import Counter
from collections.abc import Iterator

from lossless_memory.importing.transcripts import logs
from lossless_memory.importing.transcripts.base import Item, Structure, name_after_id, object_fields
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import canonical, keyword, lower_keys
from lossless_memory.text import times

IS_LOG = True

_ITEM = re.compile(r"message|reasoning|\w+_call|\w+_(?:call|search)_output")
# How the texts begin that Codex writes under the user's role.
_NOTICE = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|turn_aborted|user_shell_command|skill"
    r"|subagent_notification|hook_prompt)[ >]|# AGENTS\.md instructions)"
)
_FOLDER = re.compile(r"\s*<environment_context>.*?(?:<cwd>|directory: )([^<\n]+)", re.DOTALL)


def matches(fields: Json) -> bool:
    if "type" not in fields:
        return _is_early_header(fields)
    return keyword(fields["type"]) in ("session_meta", "response_item") and "payload" in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    structure, place = Structure(by_id=True), Json()
    ids: list[str] = []
    prompts: list[int] = []  # Where each turn begins in `ids`.
    seen = Counter[str]()
    origin = None
    for entry, line in _wrapped(entries):
        kind, payload = keyword(line.get("type")), lower_keys(line.get("payload"))
        raw = _summary(payload, origin) if kind == "compacted" else _item(kind, line)
        if kind == "session_meta" and not structure.name:
            started = times.optional_utc(payload.get("timestamp"), f"{entry.where}: timestamp")
            structure.name = name_after_id("codex", payload.get("id"), started)
            original = payload.get("forked_from_id")
            if isinstance(original, str):
                structure.forked_from = f"-{original[-8:]}"
            place = _place_of(payload)
        elif kind == "turn_context":
            place["folder"] = payload.get("cwd")
        elif payload.get("type") == "thread_rolled_back":
            turns = payload.get("num_turns")
            if isinstance(turns, int) and turns > 0:
                start = prompts[-turns] if turns <= len(prompts) else 0
                structure.inactive.update(ids[start:])
                del prompts[-turns:]
        elif raw:
            origin = _origin(raw, line, place)
            named = origin == "meta" and _FOLDER.match(logs.first_text(raw["content"]))
            if named:
                place["folder"] = named[1]
            # Older items have no id, and a line's place is unknown when only the end is read.
            id = logs.digest(line.get("timestamp"), line.get("payload"))
            seen[id] += 1
            ids.append(id if seen[id] == 1 else f"{id}-{seen[id]}")
            at = line.get("timestamp")
            message = logs.log_message(raw, entry, ids[-1], at, origin=origin, **place)
            if logs.is_prompt(message):
                prompts.append(len(ids) - 1)
            yield structure, message


def _is_early_header(fields: Json) -> bool:
    return {"id", "timestamp", "instructions"} <= fields.keys() and "role" not in fields


def _wrapped(entries: Iterator[Entry]) -> Iterator[tuple[Entry, Json]]:
    """Yield each line in today's form. Early logs have bare items, and one time for them all."""
    started = None
    for entry in entries:
        line = object_fields(entry)
        if "type" not in line and _is_early_header(line):
            started = line["timestamp"]
            line = {"type": "session_meta", "payload": entry.value}
        elif started and "payload" not in line:
            line = {"type": "response_item", "payload": entry.value, "timestamp": started}
        yield entry, line


def _place_of(header: Json) -> Json:
    git = lower_keys(header.get("git"))
    return {
        "folder": header.get("cwd"),
        "branch": git.get("branch"),
        "repository": git.get("repository_url"),
        "subagent": "subagent" in lower_keys(header.get("source")),
        "headless": header.get("source") == "exec" or header.get("originator") == "codex_exec",
    }


def _summary(compaction: Json, last_origin: str | None) -> Json | None:
    """Return what stands in for the compacted turns, unless the last item was that summary."""
    text = compaction.get("message") or "[compaction]"
    return None if last_origin == "summary" else {"role": "user", "content": text}


def _item(line_type: str, line: Json) -> Json | None:
    """Return an item without what our hooks added, or None if nothing of a known kind is left."""
    raw: Json = canonical(line.get("payload")) if line_type == "response_item" else {}
    kind = keyword(lower_keys(raw).get("type"))
    if not _ITEM.fullmatch(kind):
        return None
    raw["type"] = kind
    if kind == "message" and raw.get("role") != "assistant":
        raw["content"] = logs.content_without_injected(raw.get("content"))
        return raw if raw["content"] else None
    return raw


def _origin(raw: Json, line: Json, place: Json) -> str | None:
    if "type" not in raw or lower_keys(line.get("metadata")).get("compaction_output"):
        return "summary"
    if raw.get("role") in (None, "assistant"):
        return None
    if raw["role"] != "user" or _NOTICE.match(logs.first_text(raw["content"])):
        return "meta"
    if place.get("subagent"):
        return "delegation"
    return "script" if place.get("headless") else None
