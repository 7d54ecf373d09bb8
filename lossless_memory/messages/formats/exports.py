"""Tell what was said from the rest, in a message that came from a web app's export.

The importer stores all of a message's text as its content, with the export's own record beside it.
That record is read here, so a store that was filled earlier is read the same way.
"""

import re
from collections.abc import Iterator

from lossless_memory.messages.formats.neutral import (
    Json,
    Opaque,
    Part,
    Text,
    Thinking,
    as_dict,
    as_list,
)
from lossless_memory.text.patterns import lazy_re

_REASONING = ("thoughts", "reasoning_recap")
_REASONING_TOOL = "a8km123"  # The author of the o1 models' reasoning.
# ChatGPT's app draws these as links and cards. They are fenced by characters for private use.
_WIDGET = lazy_re(r"( ?)\ue200(\w*+)([^\ue200\ue201]*+)\ue201")
_OTHER_MARKER = lazy_re(
    r"[\ue200-\ue206]"
    r"| ?(?:&#8203;|\u200b)?(?:``)?【(?:\d[\d:]*+†[^【】\n]{0,200}+|oaicite:\d+)】"
    r"(?:``)?(?:&#8203;|\u200b)?"
    r"| ?\b(?:file)?cite(?:turn\d+[a-z]+\d+)+"
    r"| ?:contentReference\[oaicite:\d+\]\{index=\d+\}"
)
_SECOND_STRING = lazy_re(r'\[\s*+"[^"]*+",\s*+"((?:[^"\\]|\\.)*+)"')


def revised(raw: Json, parts: list[Part]) -> list[Part]:
    """Return a message's parts with reasoning and attached files marked as such."""
    if isinstance(raw.get("chatgpt"), dict):
        return [_chatgpt_part(part, raw["chatgpt"]) for part in parts]
    if isinstance(raw.get("claude_ai"), dict):
        return list(_claude_parts(parts, raw["claude_ai"]))
    return parts


def _chatgpt_part(part: Part, original: Json) -> Part:
    if not isinstance(part, Text):
        return part
    author = as_dict(original.get("author"))
    role = author.get("role")
    kind = as_dict(original.get("content")).get("content_type")
    if role == "user":
        # The app puts a file's text or a page's under the user's name, and does not show it.
        is_hidden = as_dict(original.get("metadata")).get("is_visually_hidden_from_conversation")
        is_typed = kind == "user_editable_context" or not (is_hidden or kind == "tether_quote")
        return part if is_typed else Opaque(part.text.strip())
    is_analysis = role == "assistant" and original.get("channel") == "analysis"
    if kind in _REASONING or is_analysis or author.get("name") == _REASONING_TOOL:
        return Thinking(part.text.strip())
    return Text(_OTHER_MARKER.sub("", _WIDGET.sub(_shown_words, part.text)))


def _shown_words(widget: re.Match[str]) -> str:
    """Return the words that a widget adds to its sentence. A citation or a carousel adds none."""
    space, kind, body = widget.groups()
    fields = body.split("\ue202")[1:] or [""]
    name = _SECOND_STRING.match(fields[0]) if kind.endswith("entity") else None
    if name:
        return space + name[1].replace('\\"', '"')
    if kind in ("url", "link", "video"):
        links = [f"({field})" for field in fields[1:] if field.startswith("http")]
        return space + " ".join([fields[0], *links])
    return ""


def _claude_parts(parts: list[Part], original: Json) -> Iterator[Part]:
    """The importer puts one text for each attached file behind the message's own blocks."""
    lists = [value for key, value in original.items() if key.lower() in ("attachments", "files")]
    files = sum(isinstance(file, dict) for each in lists for file in as_list(each))
    for position, part in enumerate(parts):
        is_file = position >= len(parts) - files
        yield Opaque(part.text) if is_file and isinstance(part, Text) else part
