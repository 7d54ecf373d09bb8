"""The parts of a long record that bear on a query."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import attrs

from lossless_memory.text import passages, words
from lossless_memory.text.headings import MARKDOWN_LEVELS, Outline

MEANING_WEIGHT = 2.0
"""How much a passage's cosine counts beside its words, when one record's passages compete."""

_MOST_PASSAGES = 64
_LEAST_SHARE = 0.6  # Of the best excerpt's match.


@attrs.frozen(kw_only=True)
class Excerpt:
    """The part `[start, end)` of a record's text, with the `headings` above it, outermost first.

    `score` is on the scale of a hit's, and the best excerpt has the hit's own.
    """

    text: str
    start: int
    end: int
    headings: tuple[str, ...] = ()
    score: float


class PassageMatch(NamedTuple):
    """How well one passage matches a query: in its words by BM25, and in its meaning."""

    words: float
    meaning: float

    @property
    def total(self) -> float:
        return self.words + MEANING_WEIGHT * self.meaning


class _Piece(NamedTuple):
    """A passage, or one section's share of it, with the query's terms in it or its headings."""

    start: int
    end: int
    terms: frozenset[int]
    meaning: float


def choose(
    text: str,
    matches: Sequence[PassageMatch],
    terms: Mapping[int, float],
    analyzer: words.Analyzer,
    score: float,
) -> tuple[Excerpt, ...]:
    """Return the parts of a text that match nearly as well as its best part, best first.

    `matches` has an entry for each passage, and `terms` the weight of each term of the query.
    """
    outline = Outline(text)
    ranked = sorted(zip(passages.split(text), matches, strict=True), key=lambda p: -p[1].total)
    pieces = []
    for span, match in ranked[:_MOST_PASSAGES]:
        for start, end in _sections(text, outline, *span):
            held = analyzer.terms(" ".join([*outline.above(start), text[start:end]]))
            pieces.append(_Piece(start, end, frozenset(terms.keys() & held), match.meaning))
    strengths = _strengths(pieces, terms)
    best = max(strengths)
    shares = [strength / best if best > 0 else float(strength == best) for strength in strengths]
    chosen = [
        Excerpt(
            text=text[piece.start : piece.end],
            start=piece.start,
            end=piece.end,
            headings=outline.above(piece.start),
            score=score * share**2,
        )
        for piece, share in zip(pieces, shares, strict=True)
        if share >= _LEAST_SHARE
    ]
    return tuple(sorted(chosen, key=lambda excerpt: -excerpt.score))


def _sections(text: str, outline: Outline, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cut a passage before each heading that follows other text."""
    cuts, body_start, level = [start], start, 0
    for heading in outline.within(start, end):
        if text[body_start : heading.start].strip():
            cuts.append(heading.start)
        body_start, level = heading.end, heading.level
    # Markdown's headings at its very end belong to the next passage, which stands under them.
    only_headings_left = len(cuts) > 1 and not text[body_start:end].strip()
    if only_headings_left and level <= MARKDOWN_LEVELS and end < len(text):
        return pairwise(cuts)
    return pairwise([*cuts, end])


def _strengths(pieces: Sequence[_Piece], terms: Mapping[int, float]) -> list[float]:
    """Weigh each piece. A term that all of them hold, such as the text's subject, counts least."""
    counts = Counter(term for piece in pieces for term in piece.terms)
    weights = {term: terms[term] * math.log(1 + len(pieces) / n) for term, n in counts.items()}
    whole = sum(weights.values()) or 1.0
    return [
        sum(weights[term] for term in sorted(piece.terms)) / whole + piece.meaning
        for piece in pieces
    ]
