"""How well passages match a question by themselves: in its words, and in its meaning."""

import sys
from collections.abc import Iterable

import numpy as np

from lossless_memory.recall.arrays import Floats, Ints, Mask, best
from lossless_memory.recall.index import Index
from lossless_memory.recall.question import Question
from lossless_memory.recall.vectors import Vectors

_SATURATION = 1.2
_LENGTH_EFFECT = 0.5
_USUAL_LENGTH = 20
# Stands for the text that a small scope has yet to see, in which any word is rare.
_UNSEEN_PASSAGES = 20


def saturate(counts: Floats | Ints, relative_length: Floats | float) -> Floats:
    """Return BM25's worth of a term that occurs so often: 1 for once in a text of usual length."""
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * relative_length)
    return np.asarray(counts * (1 + _SATURATION) / (counts + damping))


class WordMatch:
    """BM25, scaled so that it means the same for any question and any scope."""

    def __init__(self, index: Index, question: Question) -> None:
        self._table = table = index.table
        self._found = found = index.postings.find(list(question.terms))
        self._sorts = table.sort[found.row]
        rarity = self._rarity(len(question.terms)) * list(question.terms.values())
        self.weights: Floats = rarity / (np.sqrt(rarity @ rarity) or 1)
        usual = (table.terms + _USUAL_LENGTH) / (table.passages + 1)
        worth = saturate(found.times, table.length[found.row] / usual[self._sorts])
        sums = np.bincount(found.row, self.weights[found.term] * worth, table.size)
        self.scores: Floats = sums.astype(float, copy=False)  # A sum of nothing is an integer.
        """Each passage's score."""

    def top(self, allowed: Mask, count: int) -> Ints:
        rows = np.flatnonzero((self.scores > 0) & allowed)
        return best(rows, self.scores[rows], count)

    def counts(self, owner: Ints, owners: Ints) -> Floats:
        """Return how often each term occurs under each of `owners`, given each passage's owner.

        `owners` are sorted and begin with 0, whose column is empty.
        """
        places = np.zeros(self._table.size, np.int32)
        places[owners] = np.arange(len(owners))
        shape = len(owners), len(self.weights)
        cells = places[owner[self._found.row]] * shape[1] + self._found.term
        counts = np.bincount(cells, self._found.times, shape[0] * shape[1]).reshape(shape)
        counts[0] = 0
        return counts.astype(np.float32)

    def _rarity(self, terms: int) -> Floats:
        # Each sort of record has its say, so that a mass of notes leaves messages' ranks alone.
        holding = np.bincount(self._found.term * 4 + self._sorts, minlength=terms * 4)
        sizes = self._table.passages + _UNSEEN_PASSAGES
        shares = (holding.reshape(terms, 4) + 0.5) / (sizes + 1) @ self._table.shares()
        return np.asarray(-np.log(shares))


class MeaningMatch:
    """Cosines after the scope's mean vector is taken away, which removes what all texts share."""

    def __init__(self, index: Index, vectors: Vectors, query: Floats) -> None:
        self._vectors = vectors
        self._mean = vectors.mean(index.table.shares())
        centred = query - self._mean
        self._query = centred / max(np.sqrt(centred @ centred), 1e-6)

    def top(self, allowed: Mask, count: int) -> Ints:
        return self._vectors.nearest(self._query, allowed, count)

    def cosines(self, rows: Ints) -> Floats:
        along, shared = self._vectors.dots(np.stack([self._query, self._mean]), rows)
        lengths = np.sqrt(np.maximum(1 - 2 * shared + self._mean @ self._mean, 0.01))
        return np.asarray((along - self._query @ self._mean) / lengths * self._vectors.filled[rows])


def holding(index: Index, terms: Iterable[int], most: int = sys.maxsize) -> Ints | None:
    """Return the leads of the records with all these terms, or None if over `most` have each."""
    each = [index.postings.rows(term) for term in set(terms)]
    each.sort(key=len)
    if not each or len(each[0]) > most:
        return None
    leads = np.unique(index.table.lead[each[0]])
    for rows in each[1:]:
        leads = leads[np.isin(leads, index.table.lead[rows])]
    return leads
