"""An entry of the profile, and how many of them fit a budget."""

from collections.abc import Callable, Iterable
from datetime import datetime

import attrs

_LONG_ENTRY = 100  # Tokens.


@attrs.frozen(kw_only=True)
class ProfileEntry:
    """One thing known about the user: a note, or a statement of theirs, word for word.

    `id` is that of the note, or of the message with the statement, which begins at `start` in that
    message's text. `kind` is "profile" or "preference". `speaker` is who said it, if they are
    named. `scope` is where it is kept. `weight`, from 0 to 1, is how much it is likely to matter.
    """

    id: str
    text: str
    kind: str
    at: datetime
    sources: tuple[str, ...]
    speaker: str | None = None
    scope: str = "default"
    start: int = 0
    conversation: str | None = attrs.field(default=None, eq=False)
    weight: float = attrs.field(default=1.0, eq=False)
    _seq: int = attrs.field(default=0, repr=False, eq=False)
    _needs: tuple[str, ...] = attrs.field(default=(), repr=False, eq=False)
    """The messages without which it would mislead."""

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


def fitting(
    ranked: Iterable[ProfileEntry], budget: int | None, cost: Callable[[ProfileEntry], int]
) -> list[ProfileEntry]:
    """Take entries in order while they fit, and return them oldest first.

    Those that weigh nothing are the rest of what the user said. They are taken all, or not at all.
    """
    if budget is None:
        return sorted(ranked, key=_chronological)
    kept: list[ProfileEntry] = []
    passed_over: set[str] = set()
    for entry in ranked:
        tokens = cost(entry)
        if tokens <= budget and passed_over.isdisjoint(entry._needs):
            kept.append(entry)
            budget -= tokens
        elif not entry.weight:
            kept = [each for each in kept if each.weight]
            break
        elif kept and budget < tokens < _LONG_ENTRY:
            break
        else:
            passed_over.add(entry.id)
    return sorted(kept, key=_chronological)


def _chronological(entry: ProfileEntry) -> tuple[datetime, int, int]:
    return entry.at, entry._seq, entry.start
