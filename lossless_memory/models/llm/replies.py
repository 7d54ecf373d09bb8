"""Reading what a model wrote: without its reasoning, code fences or chat around the JSON."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from lossless_memory.errors import ModelError
from lossless_memory.protocols import Prompt, Reply
from lossless_memory.text.patterns import lazy_re

_THINKING = lazy_re(r"\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_THOUGHT_ENDS = lazy_re(r"^</think>|</think>$", re.MULTILINE)
_FENCED = lazy_re(r"```[\w-]*[ \t]*\r?\n(.*)\n```", re.DOTALL)
_OPENING = lazy_re(r"[\[{]")
_JSON_PART = lazy_re(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_LOOKS_LIKE_JSON = lazy_re(r"""\{\s*(?:["']|\w+\s*:)|\[\s*(?:[\[{"']|\d+,)""")
_TRAILING_COMMA = lazy_re(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[\]}])', re.DOTALL)
_MOST_CANDIDATES = 200
_DATA = lazy_re(r"<data kind=.*?</data>", re.DOTALL)
_LAYOUT = lazy_re(r"</?data\b|\d\] \d{4}-\d\d-\d\d \d\d:\d\d ")
_PHRASE_WORDS = 6
_COPIED_SHARE = 0.6

_REFUSAL = lazy_re(
    r"(?:(?:(?:i['’]?m|i am) (?:\w+ )?(?:sorry|afraid)|sorry|i apologi[sz]e|unfortunately|no"
    r"|as an ai[\w ]{0,30})[,.! ]+(?:but )?)*"
    r"i(?: can['’]?t| cannot| can not| won['’]?t| will not| refuse| must decline"
    r"|(?:['’]m| am) (?:unable|not able))\b",
    re.IGNORECASE,
)
_LONGEST_REFUSAL = 500
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_REFUSED = {"content_filter", "refusal", "safety", "recitation"}
_UNFINISHED = {"error", "failed", "abort", "aborted", "cancelled", "incomplete", "timeout"}
_UNFINISHED |= {
    "tool_calls",
    "tool_use",
    "function_call",
    "pause_turn",
    "schema_enforcement_failed",
}


def without_thinking(text: str) -> str:
    """Return a reply without the reasoning that precedes it. Tags further on are its own text."""
    start = 0
    while thought := _THINKING.match(text, start):
        start = thought.end()
    # Some chat templates open the block in the prompt, so only its end is in the reply.
    if not start and "<think>" not in text and (end := _THOUGHT_ENDS.search(text)):
        start = end.end()
    return text[start:].strip()


def prose(text: str) -> str:
    """Return a reply without its reasoning, or a code fence around the whole of it."""
    said = without_thinking(text)
    fenced = _FENCED.fullmatch(said)
    return fenced[1].strip() if fenced and "\n```" not in fenced[1] else said


def fault(reply: Reply) -> str | None:
    """Return why a reply is of no use to any job, going by its finish reason and its form."""
    finish, text = (reply.finish_reason or "").lower(), prose(reply.text)
    if finish in _CUT_OFF:
        return "cut off"
    if finish in _UNFINISHED:
        return "unfinished"
    if finish in _REFUSED or (len(text) < _LONGEST_REFUSAL and _REFUSAL.match(text)):
        return "refused"
    return None if text else "empty"


def repeats(reply: Reply, prompt: Prompt) -> bool:
    """Tell whether a reply is mostly a copy of its prompt. Quoting a record's words is no copy."""
    text, instructions = prose(reply.text), prompt.system + _DATA.sub(" ", prompt.text)
    said = _phrases(text)
    # The records' words count only where their tags or labels were copied with them.
    shown = _phrases(prompt.system + " " + prompt.text if _LAYOUT.search(text) else instructions)
    return len(said & shown) > _COPIED_SHARE * len(said)


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return set(zip(*(words[n:] for n in range(_PHRASE_WORDS)), strict=False))


def read_json(text: str, wanted: Callable[[Any], bool] = lambda _: True) -> Any:
    """Return the longest JSON object or array in a reply that is `wanted`.

    A part of a broken value is never taken for the whole.
    """
    found = [pair for pair in _values(without_thinking(text)) if wanted(pair[1])]
    if not found:
        raise ModelError(
            "The model's reply holds no readable JSON of the shape asked for. Try again, or "
            "configure a more capable model."
        )
    return max(found, key=lambda pair: pair[0])[1]


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield the length and the value of each outermost bracketed span that is JSON."""
    spans = []
    for span in islice(_spans(text), _MOST_CANDIDATES):
        try:
            mended = _TRAILING_COMMA.sub(lambda found: found[1] or "", span)
            value = json.loads(mended, strict=False)
        except (ValueError, RecursionError):
            if _LOOKS_LIKE_JSON.match(span):
                spans.append((len(span), None))
        else:
            if value or _stands_alone(span, text):  # A checkbox, "[ ]", is no empty answer.
                spans.append((len(span), value))
    # An example such as `[]` in the prose must not stand in for a longer answer that is broken.
    broken = max((length for length, value in spans if value is None), default=0)
    return ((length, value) for length, value in spans if length > broken)


def _stands_alone(span: str, text: str) -> bool:
    return "\n" in span or any(line.strip(" \t`") == span for line in text.splitlines())


def _spans(text: str) -> Iterator[str]:
    start = 0
    while opening := _OPENING.search(text, start):
        end = _closing(text, opening.start())
        yield text[opening.start() : end]
        # Brackets in prose may enclose the answer, so the search goes on inside them.
        start = end if _LOOKS_LIKE_JSON.match(text, opening.start()) else opening.end()


def _closing(text: str, start: int) -> int:
    depth = 0
    for part in _JSON_PART.finditer(text, start):
        depth += (part[0] in "[{") - (part[0] in "]}")
        if not depth:
            return part.end()
    return len(text)
