"""Telling calls to this library's tools, and their results, from those of other tools."""

from lossless_memory.journal.records.base import ID_PATTERN
from lossless_memory.text.patterns import lazy_re

_COMMON_NAMES = (
    "recall|remember|forget|supersede|provenance|search|topics|profile|list_memories|list_at_time"
    "|recent_activity|supersession_chain|consolidate_memories|graph_query"
)
# Hosts put the server's name first: mcp__memory__recall, memory.recall, memory_recall.
_CERTAIN = lazy_re(rf"(?i)(?:.*[\W_])?lcm_\w+|.*lossless.*[\W_](?:{_COMMON_NAMES})")
_LIKELY = lazy_re(rf"(?i)(?:.*memory[\W_]+|functions\.)?(?:{_COMMON_NAMES})")
_POSSIBLE = lazy_re(rf"(?i)(?:.*[\W_])?(?:{_COMMON_NAMES})")
# Each of our results that quotes the memory has a record's id, or one of these keys.
_OUR_RESULT = lazy_re(rf'"(?:{ID_PATTERN}|fallback_tools|first_at)\\?"')
_LONGEST_NAME = 128


def is_call(name: str) -> bool:
    """Tell whether a tool has one of our names, and no other server's name before it."""
    name = name[-_LONGEST_NAME:]
    return bool(_CERTAIN.fullmatch(name) or _LIKELY.fullmatch(name))


def is_result(name: str, text: str) -> bool:
    """Tell whether a result is ours. Under a name that others use, its text must show it."""
    name = name[-_LONGEST_NAME:]
    return bool(
        _CERTAIN.fullmatch(name) or (_POSSIBLE.fullmatch(name) and _OUR_RESULT.search(text))
    )
