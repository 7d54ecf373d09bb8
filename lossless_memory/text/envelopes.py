"""Taking off what a chat gateway or an editor wraps around the words that a person typed."""

import re
from typing import NamedTuple

from lossless_memory.text.patterns import lazy_re

# A titled block of JSON, such as OpenClaw's "Conversation info (untrusted metadata):".
_METADATA = lazy_re(r"\s*([^\n]{1,80}\(untrusted[^\n)]{0,40}\)):[ \t]*\n```json\n(.*?)\n```", re.S)
# What Codex, Claude Code, Gemini CLI and OpenClaw put before a prompt, and after it.
_PREAMBLES = lazy_re(
    r"(?s)(?:\s*(?:"
    r"# (?:Context from my IDE setup|Files mentioned by the user):.*?\n#+ My request for Codex:"
    r"|<(ide_\w+|system-reminder|hook_context)>.*?</\1>"
    r"|Here is (?:a summary of changes in )?the user's editor context.{0,200}?```json\n.*?\n```"
    r"|System: \[\d{4}-\d\d-\d\d[^\n]*\n))+"
)
_TRAILER = lazy_re(
    r"\n(?:\[message_id: |Untrusted context \(metadata|--- Content from referenced files ---"
    r"|<(?:ide_\w+|system-reminder|hook_context|stdin)>)"
)
_SENDER_FIELD = lazy_re(r'"sender(?:_name)?": *"([^"\\\n]{1,60})"')
_NAME_FIELD = lazy_re(r'"(?:name|label)": *"([^"\\\n]{1,60})"')
_GROUP_FIELD = lazy_re(r'"is_group_chat": *true')
# "[Telegram Ana id:12 2026-03-01 09:14 UTC]", "[09:14]" or "[message_id: 7]".
_STAMP = lazy_re(r"\s*\[(?:[^\]\n]{0,120}\d:\d\d[^\]\n]{0,40}|message_id: [^\]\n]{1,80})\]")
_NAME = r"[^\W\d_][\w.'’-]{0,30}(?: [^\W\d_][\w.'’-]{0,30}){0,2}"
_BRACKETED_NAME = lazy_re(rf"\s*\[(?:from: )?@?({_NAME})(?: ?[|(][^\]\n]{{1,40}})?\]:?\s")
_NAME_AND_COLON = lazy_re(rf"\s*@?({_NAME})(?: \([^)\n]{{1,40}}\))?: ")
# Words that people and hosts put in brackets, and that name nobody.
_NOT_NAMES = """attachment audio bug context document draft edit file fyi image important info media
    note ooc photo ps question reminder sticker system todo update urgent user video voice wip"""


class Typed(NamedTuple):
    """What a person typed, which begins at `start` in the whole text, and their name if given."""

    text: str
    start: int
    sender: str | None


def unwrap(text: str) -> Typed:
    """Return a message's text without an editor's context, metadata, time stamps and "[Ana]".

    The sender is named only where several people may be writing: in the metadata of a group chat,
    in brackets, or before a colon that follows a time stamp.
    """
    start, sender = _skip_metadata(text)
    unstamped = start
    while stamp := _STAMP.match(text, start):
        start = stamp.end()
    named = _BRACKETED_NAME.match(text, start)
    if not named and start > unstamped:
        named = _NAME_AND_COLON.match(text, start)
    if named and named[1].split()[0].lower() not in _NOT_NAMES.split():
        start, sender = named.end(), named[1]
    typed = text[start:].lstrip()
    return Typed(_TRAILER.split(typed, maxsplit=1)[0], len(text) - len(typed), sender)


def is_empty(text: str) -> bool:
    """Tell whether a text is an envelope with nothing typed in it."""
    return bool(text.strip()) and not unwrap(text).text


def _skip_metadata(text: str) -> tuple[int, str | None]:
    preambles = _PREAMBLES.match(text)
    end = preambles.end() if preambles else 0
    sender, in_group = None, False
    while block := _METADATA.match(text, end):
        title, fields = block.groups()
        named = (_NAME_FIELD if title.startswith("Sender") else _SENDER_FIELD).search(fields)
        if named and title.startswith(("Sender", "Conversation")):
            sender = named[1]
        in_group = in_group or bool(_GROUP_FIELD.search(fields))
        end = block.end()
    return end, sender if in_group else None
