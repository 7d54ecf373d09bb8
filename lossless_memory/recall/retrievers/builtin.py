"""How well passages match a question by themselves: in its words, and in its meaning."""

import math
import sys
from collections.abc import Iterable

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints, Mask, best
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.index.vectors import Vectors, VectorScan
from lossless_memory.recall.parsed_query import Question

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
# Stands for the text that a small scope has yet to see, in which any word is rare.
_UNSEEN_PASSAGES = 20


class WordMatch:
    """BM25, scaled so that it means the same for any question and any scope.

    A passage of usual length scores 1 for a one-word query, and 2 for holding all of four words.
    """

    def __init__(self, index: ScopeIndex, question: Question) -> None:
        table, terms = index.table, len(question.terms)
        self._terms = list(question.terms)
        term, row, times = index.postings.find(self._terms)
        category = table.category.take(row)
        # Each category of record has its say, so that a mass of notes leaves messages' ranks alone.
        holding = np.bincount(term * 4 + category, minlength=terms * 4).reshape(terms, 4)
        frequency = (holding + 0.5) @ (
            table.category_weights / (table.category_sizes + _UNSEEN_PASSAGES)
        )
        rarity = -np.log(frequency) * list(question.terms.values())
        self.weights: Floats = rarity * (question.emphasis / (math.sqrt(rarity @ rarity) or 1))
        slopes = _SATURATION * _LENGTH_EFFECT / table.usual_lengths
        damping = table.length.take(row) * slopes.take(category) + _SATURATION * (
            1 - _LENGTH_EFFECT
        )
        worth = (self.weights * (1 + _SATURATION)).take(term) * times / (times + damping)
        # A sum of nothing would be an integer.
        self.scores: Floats = np.bincount(row, worth, table.size).astype(float, copy=False)
        self.held: Ints = np.zeros(table.size, np.min_scalar_type(2**terms - 1))
        """For each passage, a bit for each term that it holds."""
        np.add.at(self.held, row, (1 << term).astype(self.held.dtype))

    def top(self, allowed: Mask, count: int) -> Ints:
        rows = np.logical_and(self.held, allowed).nonzero()[0]
        return best(rows, self.scores.take(rows), count)

    def holds(self, terms: Iterable[int], rows: Ints) -> Mask:
        """Return which passages hold any of these terms of the question."""
        wanted = set(terms)
        bits = sum(1 << n for n, term in enumerate(self._terms) if term in wanted)
        return self.held.take(rows) & bits > 0

    def unpack(self, held: Ints) -> Floats:
        """Return 1 or 0 for each term, along a new last axis."""
        bits = np.unpackbits(held.view(np.uint8), bitorder="little").astype(float)
        return bits.reshape(*held.shape, -1)[..., : len(self.weights)]


class MeaningMatch:
    """Cosines after the scope's mean vector is taken away, which removes what all texts share."""

    def __init__(self, index: ScopeIndex, vectors: Vectors, query: Floats) -> None:
        mean = vectors.mean(index.table.category_weights)
        shared = float(mean @ mean)
        # Only as much goes as the query has of it, or an odd query would match every odd text.
        share = min(max(float(query @ mean) / max(shared, 1e-9), 0), 1)
        centred = query - share * mean
        # The second length is that of the usual passage's vector, once it is centred alike.
        centred /= math.sqrt(max(float(centred @ centred) * (1 - share * shared), 1e-4))
        self._scan = VectorScan(vectors, centred)
        self._offset = max(float(centred @ mean), 0)
        self._filled = vectors.filled

    def top(self, allowed: Mask, count: int) -> Ints:
        return self._scan.nearest(allowed, count)

    def cosines(self, rows: Ints) -> Floats:
        return self._scan.dots(rows) - self._offset * self._filled.take(rows)


def holding(index: ScopeIndex, terms: Iterable[int], most: int = sys.maxsize) -> Ints | None:
    """Return the first row of each record with all these terms, or None if over `most`."""
    each = sorted(map(index.postings.rows, set(terms)), key=len)
    if not each or len(each[0]) > most:
        return None
    first_rows = np.unique(index.table.first_row.take(each[0]))
    for rows in each[1:]:
        others = index.table.first_row.take(rows)
        first_rows = first_rows[
            others.take(others.searchsorted(first_rows), mode="clip") == first_rows
        ]
    return first_rows
