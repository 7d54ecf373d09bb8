"""Cutting a long text into passages that an embedder can take in and a reader can scan."""

_SIZE = 800
_BREAKS = ("\n\n", "\n", ". ", "? ", "! ", "。", "; ", ", ", " ", ",", '"')


def split(text: str) -> list[tuple[int, int]]:
    """Return `[start, end)` spans that cover the text, cut at the strongest break in reach."""
    spans, start = [], 0
    while start < len(text):
        window = text[start : start + _SIZE]
        # Scripts of three bytes to a character say more in each, and take more tokens.
        dense = len(window.encode("utf-8", "replace")) > 2 * len(window)
        size = _SIZE // 2 if dense else _SIZE
        end = len(text) if len(text) - start <= size * 5 // 4 else start + _cut(window[:size])
        spans.append((start, end))
        start = end
    return spans


def opening(text: str, chars: int) -> str:
    """Return a text's first `chars` characters, followed by "…" if it goes on."""
    return f"{text[:chars]}…" if len(text) > chars else text


def _cut(window: str) -> int:
    for mark in _BREAKS:
        found = window.rfind(mark, len(window) // 2)
        if found >= 0:
            return found + len(mark)
    others = (n for n in range(len(window), len(window) // 2, -1) if not window[n - 1].isalnum())
    return next(others, len(window))
