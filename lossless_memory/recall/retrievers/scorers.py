"""How well passages match a query by themselves: in its words, and in its meaning."""

import math
import sys
from collections.abc import Iterable

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints, Mask, best, distinct
from lossless_memory.recall.index.passage_table import Passages, PassageTable
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.index.vectors import Vectors, VectorScan
from lossless_memory.recall.parsed_query import ParsedQuery

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
# Added to the count of passages, so that a word can be rare in a small scope too.
_UNSEEN_PASSAGES = 20


class Bm25:
    """BM25, scaled so that it means the same for any query and any scope.

    A passage of usual length scores 1 for a one-word query, and 2 for holding all of four words.
    """

    def __init__(self, index: ScopeIndex, query: ParsedQuery) -> None:
        table = index.table
        self._terms = list(query.terms)
        term, row, times = index.postings.find(self._terms)
        category = table.category.take(row)
        self.weights = _term_weights(table, query, term, category)
        slopes = _SATURATION * _LENGTH_EFFECT / table.usual_lengths
        least = _SATURATION * (1 - _LENGTH_EFFECT)
        damping = table.length.take(row) * slopes.take(category) + least
        worth = (self.weights * (1 + _SATURATION)).take(term) * times / (times + damping)
        # With no postings, `bincount` gives integers.
        self.scores: Floats = np.bincount(row, worth, table.size).astype(float, copy=False)
        self.held: Ints = np.zeros(table.size, np.min_scalar_type(2 ** len(self._terms) - 1))
        """For each passage, a bit for each term that it holds."""
        np.add.at(self.held, row, (1 << term).astype(self.held.dtype))

    def top(self, allowed: Mask, count: int) -> Ints:
        rows = np.logical_and(self.held, allowed).nonzero()[0]
        return best(rows, self.scores.take(rows), count)

    def score(self, rows: Ints) -> Floats:
        return self.scores.take(rows)

    def holds(self, terms: Iterable[int], rows: Ints) -> Mask:
        """Return which passages hold any of these terms of the query."""
        return self.held.take(rows) & self.bits(terms) > 0

    def bits(self, terms: Iterable[int]) -> int:
        """Return the bits of `held` that stand for these terms."""
        wanted = set(terms)
        return sum(1 << n for n, term in enumerate(self._terms) if term in wanted)

    def coverage(self, held: Ints) -> Floats:
        """Return the share of the query, from 0 to 1, that each value of `held` stands for."""
        bits = np.unpackbits(held.view(np.uint8), bitorder="little").reshape(*held.shape, -1)
        return np.asarray(np.einsum("...t,t", bits[..., : len(self.weights)], self.weights**2))


def _term_weights(table: PassageTable, query: ParsedQuery, term: Ints, category: Ints) -> Floats:
    """Weigh the query's terms by their rarity, given the term and category of each occurrence."""
    terms, categories = len(query.terms), len(table.category_sizes)
    counts = np.bincount(term * categories + category, minlength=terms * categories)
    # Frequencies are averaged over the categories, so that many notes leave rare words rare.
    shares = table.category_weights / (table.category_sizes + _UNSEEN_PASSAGES)
    frequency = (counts.reshape(terms, categories) + 0.5) @ shares
    rarity = -np.log(frequency) * list(query.terms.values())
    return np.asarray(rarity * (query.emphasis / (math.sqrt(rarity @ rarity) or 1)))


class Cosine:
    """Cosines after the scope's mean vector is taken away, which removes what all texts share."""

    def __init__(self, index: ScopeIndex, vectors: Vectors, query: Floats, weight: float) -> None:
        mean = vectors.mean(index.table.category_weights)
        shared = float(mean @ mean)
        # Subtract only the query's own share of the mean, or unusual texts would all match.
        share = min(max(float(query @ mean) / max(shared, 1e-9), 0), 1)
        centred = query - share * mean
        # Divide by the centred lengths of the query and of a typical passage.
        centred /= math.sqrt(max(float(centred @ centred) * (1 - share * shared), 1e-4))
        centred *= weight
        self._scan = VectorScan(vectors, centred)
        self._offset = max(float(centred @ mean), 0)
        self._vectors, self._mean, self._shared = vectors, mean, shared

    def top(self, allowed: Mask, count: int) -> Ints:
        return self._scan.nearest(allowed, count)

    def score(self, rows: Ints) -> Floats:
        return self._scan.dots(rows) - self._offset * self._vectors.filled.take(rows)

    def score_all(self, passages: Passages) -> Floats:
        """Score whole records. A passage with no vector gets the mean of its record's others."""
        scores = self.score(passages.rows)
        if not passages.any_long:
            return scores
        filled = self._vectors.filled.take(passages.rows)
        usual = passages.mean(scores) / np.maximum(passages.mean(filled.astype(float)), 1e-9)
        return np.where(filled, scores, passages.spread(usual))

    def pair_cosines(self, few: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """Return the plain and the centred cosine of each of a `few` passages with each of `rows`.

        A passage with no vector gives 0.
        """
        both = np.concatenate([few, rows])
        plain, with_mean = self._vectors.products(few, both, self._mean)
        # Centring is done on the products, which spares several passes over the vectors.
        scale = self._vectors.filled.take(both) / np.sqrt(
            np.maximum(1 - 2 * with_mean + self._shared, 1e-6)
        )
        centred = plain - with_mean - (with_mean[: len(few), None] - self._shared)
        centred *= scale * scale[: len(few), None]
        return plain[:, len(few) :], centred[:, len(few) :]


def records_with_all(
    index: ScopeIndex, terms: Iterable[int], most: int = sys.maxsize
) -> Ints | None:
    """Return the first row of each record with all these terms, or None if all are common.

    A term is common if over `most` passages have it.
    """
    each = sorted(map(index.postings.rows, set(terms)), key=len)
    if not each or len(each[0]) > most:
        return None
    found = distinct(index.table.first_row.take(each[0]))
    for rows in each[1:]:
        others = index.table.first_row.take(rows)
        found = found[others.take(others.searchsorted(found), mode="clip") == found]
    return found
