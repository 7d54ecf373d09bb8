"""What `context` returns."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.recall.results import Hit

Reason = Literal["no_room", "in_context", "weak", "limit"]


@attrs.frozen
class LeftOut:
    """A hit that was found and not added, which would have taken about `tokens`.

    The `reason` is "no_room" if the budget was full, "in_context" if the context shows it anyway,
    "weak" if it is unlikely to be worth its tokens, and "limit" if `recall=` or a vague request
    allowed no more.
    """

    hit: Hit
    reason: Reason
    tokens: int


@attrs.frozen(kw_only=True, repr=False)
class Context:
    """A request that fits the budget: send `messages`, and `system` too if it is set.

    `items` covers each active message once, in order. `omitted` lists those among them that lost
    an orphaned tool call or result, or had nothing to send. `recalled` has what was added for the
    open request, and `left_out` this call's other hits. `profile` has the entries that were sent,
    and `profile_left_out` counts those without room. `attempted` has "ok", "empty" or "error" for
    each summarizer and retriever that this call used, and `errors` the causes. They also report a
    model that has failed in the background since the last context. `tokens_by_part` splits
    `tokens` into "system", "notes", "profile", "summaries", "messages" and "recalled", as far as
    they occur.
    """

    messages: list[Any]
    system: str | None
    tokens: int
    items: tuple[Message | Summary, ...]
    recalled: tuple[Hit, ...]
    omitted: tuple[Message, ...]
    attempted: Mapping[str, str]
    errors: Mapping[str, str]
    tokens_by_part: Mapping[str, int] = attrs.field(factory=dict)
    profile: tuple[ProfileEntry, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    profile_left_out: int = 0

    def __repr__(self) -> str:
        summaries = sum(isinstance(item, Summary) for item in self.items)
        return (
            f"<Context: {self.tokens:,} tokens, {summaries} summaries, "
            f"{len(self.items) - summaries} messages, {len(self.recalled)} recalled>"
        )
