"""Judge a summary that a model or a user's summarizer wrote, and trim it to its limit."""

import re
from collections.abc import Iterator, Mapping

import attrs

from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.models.llm import grounding, replies
from lossless_memory.protocols import CountTokens, Reply, SummaryRequest
from lossless_memory.text.patterns import lazy_re

CLOSING = "Expand for:"
"""Opens a summary's last line, which lists the topics that it leaves out."""

_WHOLE_SENTENCES = lazy_re(r".*(?:[.!?](?=\s)|[。！？\n])", re.DOTALL)
_CLOSING_ALONE = lazy_re(rf"\W*{CLOSING}.*", re.IGNORECASE)


@attrs.frozen(kw_only=True)
class SummaryResult(Reply):
    """A summary that fits its request, with what was tried on the way."""

    needs_repair: bool = False
    attempted: Mapping[str, str] = attrs.field(factory=dict)
    errors: Mapping[str, str] = attrs.field(factory=dict)


def longest_reply(request: SummaryRequest) -> int:
    """Return the length up to which a reply is trimmed to its target, not thrown away."""
    return request.max_tokens * 3 // 2 + 48


def flaw(reply: Reply, request: SummaryRequest, count: CountTokens) -> str | None:
    """Say in a word or two why a reply is no summary, or return None if it is one."""
    text = replies.prose(reply.text)
    if _CLOSING_ALONE.fullmatch(text):
        return "empty"
    if request.text.strip() in text:
        return "copied"
    if count(text) > max(request.max_tokens, min(longest_reply(request), count(request.text))):
        return "too long"
    if grounding.unsupported(text, _all_shown(request)):
        return "a name or a number is not in the source"
    return None if trimmed(reply, request, count) else "too long"


def _all_shown(request: SummaryRequest) -> str:
    return "\n".join([request.text, request.previous or "", request.focus or ""])


def trimmed(reply: Reply, request: SummaryRequest, count: CountTokens) -> str:
    forms = _shorter_forms(replies.prose(reply.text), request.max_tokens, count)
    return next((text for text in forms if count(text) <= request.max_tokens), "")


def _shorter_forms(text: str, tokens: int, count: CountTokens) -> Iterator[str]:
    """Yield ever shorter forms of a summary, keeping its closing line for as long as can be."""
    yield text
    body, closing, topics = text.rpartition(CLOSING)
    if body.strip():
        ending = "\n" + clip(closing + topics, tokens // 4, count)
        if len(ending) > len(closing) + 2:
            yield _clip_to_sentence(body, tokens - count(ending) - 1, count) + ending
    yield _clip_to_sentence(body.strip() or text, tokens, count)
    yield clip(text, tokens, count)


def _clip_to_sentence(text: str, tokens: int, count: CountTokens) -> str:
    """Cut a text to `tokens`, at the end of a sentence unless that loses half of what fits."""
    kept = clip(text, tokens, count)
    whole = _WHOLE_SENTENCES.match(text, 0, len(kept) + 1) if kept != text else None
    return (whole[0] if whole and whole.end() > len(kept) // 2 else kept).strip()
