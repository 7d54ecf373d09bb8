"""Telling calls to this library's tools, and their results, from those of other tools."""

import re

from lossless_memory.journal.records.base import ID_PATTERN

_OURS_ALONE = (
    r"lcm_\w+|list_memories|list_at_time|recent_activity|supersession_chain|consolidate_memories"
    "|graph_query"
)
_LIKELY_OURS = "recall|remember|forget|supersede|provenance"
_ANYONES = "search|topics|profile"
_ANY = f"{_OURS_ALONE}|{_LIKELY_OURS}|{_ANYONES}"
# Hosts put the server's name first: mcp__memory__recall, memory.recall, memory_recall.
_CERTAIN = re.compile(
    rf"(?:.*[\W_])?(?:{_OURS_ALONE})"
    rf"|(?:.*(?:__|[.:/])|mcp_.*_)?(?:{_LIKELY_OURS})"
    rf"|.*(?:memory|lossless|lcm)[\W_]+(?:{_ANY})",
    re.IGNORECASE,
)
_POSSIBLE = re.compile(rf"(?:.*[\W_])?(?:{_ANY})", re.IGNORECASE)
_RECORD_ID = re.compile(rf'"(?:{ID_PATTERN})\\?"')
_LONGEST_NAME = 128


def is_call(name: str) -> bool:
    return name in _ANYONES.split("|") or bool(_CERTAIN.fullmatch(name[-_LONGEST_NAME:]))


def is_result(name: str, text: str) -> bool:
    """A tool with a common name, such as `search`, is ours only if it answered with our ids."""
    name = name[-_LONGEST_NAME:]
    return bool(_CERTAIN.fullmatch(name) or (_POSSIBLE.fullmatch(name) and _RECORD_ID.search(text)))
