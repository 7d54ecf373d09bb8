"""Reading what a model wrote: without its reasoning, code fences or chat around the answer."""

import functools
import re
from typing import Any, TypeVar, get_args, get_origin

import attrs
import cattrs

from lossless_memory.errors import ModelError
from lossless_memory.protocols import Prompt, Reply
from lossless_memory.text.patterns import lazy_re

_THINKING = lazy_re(r"\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_THOUGHT_ENDS = lazy_re(r"^</think>|</think>$", re.MULTILINE)
_FENCED = lazy_re(r"```[\w-]*[ \t]*\r?\n(.*)\n```", re.DOTALL)
_OBJECT_OPENS = lazy_re(r"""\{\s*(?:["']|\w+\s*:)""")
_EMPTY_ANSWER = lazy_re(r"^[ `]*(?:\{\s*\}|\[\s*\])[ `\r]*$", re.MULTILINE)
_STRING = lazy_re(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_MOST_JSON_CHARS = 200_000  # Several times what any job's limit of tokens allows.
_DATA = lazy_re(r"<data kind=.*?</data>", re.DOTALL)
_LAYOUT = lazy_re(r"</?data\b|\d\] \d{4}-\d\d-\d\d \d\d:\d\d ")
_PHRASE_WORDS = 6
_COPIED_SHARE = 0.6
_T = TypeVar("_T")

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


def copies_prompt(reply: Reply, prompt: Prompt) -> bool:
    """Tell whether a reply is mostly a copy of its prompt. Quoting a record's words is no copy."""
    text, instructions = prose(reply.text), prompt.system + _DATA.sub(" ", prompt.text)
    said = _phrases(text)
    # The records' words count only where their tags or labels were copied with them.
    shown = _phrases(prompt.system + " " + prompt.text if _LAYOUT.search(text) else instructions)
    return len(said & shown) > _COPIED_SHARE * len(said)


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return set(zip(*(words[n:] for n in range(_PHRASE_WORDS)), strict=False))


def read_json(text: str, kind: type[_T]) -> _T:
    """Return a reply's JSON object as the attrs class `kind`, or raise `ModelError`.

    Slips of syntax are mended, but JSON that was cut off is refused. A field that is missing or of
    the wrong type takes its default, so each field of `kind`, and of its entries, needs one.
    """
    import json_repair

    said = without_thinking(text)
    opening = _OBJECT_OPENS.search(said)
    if opening is None and _EMPTY_ANSWER.search(said):
        return kind()
    if opening is None or len(said) > _MOST_JSON_CHARS:
        raise _unreadable()
    said = said[opening.start() :]
    syntax = _STRING.sub("", said)
    if syntax.count("{") > syntax.count("}"):
        raise _unreadable()
    try:
        found = json_repair.loads(said[: said.rindex("}") + 1])
    except (ValueError, RecursionError):
        raise _unreadable() from None
    fields = attrs.fields_dict(kind)  # type: ignore[arg-type]
    values = found if isinstance(found, list) else [found]  # Chat around it may hold brackets.
    for value in reversed(values):
        if isinstance(value, dict) and any(isinstance(value.get(f), list) for f in fields):
            return _converter().structure(value, kind)
    raise _unreadable()


def json_fault(reply: Reply, kind: type) -> str | None:
    """Return "unreadable" unless `read_json` can read the reply as `kind`."""
    try:
        read_json(reply.text, kind)
    except ModelError:
        return "unreadable"
    return None


def _unreadable() -> ModelError:
    return ModelError(
        "The model's reply holds no readable JSON of the shape asked for. Try again, or "
        "configure a more capable model."
    )


def _is_tuple(kind: Any) -> bool:
    origin: object = get_origin(kind)
    return origin is tuple


@functools.cache
def _converter() -> cattrs.Converter:
    """Return a converter under which one bad entry of a reply does not spoil the others."""
    converter = cattrs.Converter()

    def entries(value: object, kind: Any) -> tuple[object, ...]:
        entry = get_args(kind)[0]
        if not value:
            return ()
        items = value if isinstance(value, list) else [value]
        if attrs.has(entry):
            items = [item if isinstance(item, dict) else {} for item in items]
        return tuple(converter.structure(item, entry) for item in items)

    converter.register_structure_hook(str, lambda v, _: v.strip() if isinstance(v, str) else "")
    converter.register_structure_hook_func(_is_tuple, entries)
    return converter
