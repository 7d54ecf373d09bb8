"""Without vectors, a question about "pets" can still reach "cats", by words of related meaning."""

import functools
from typing import NamedTuple

import numkong
import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints, best
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.retrievers.scorers import Bm25
from lossless_memory.recall.search import Search
from lossless_memory.text import english, languages, words
from lossless_memory.text.classifier.vectors import SCALE, word_vectors

_NEAREST = 24  # Pieces of the vocabulary. Many are forms of one word, or no words at all.
_RELATED = 8
_LENGTH_EFFECT = 0.4
_UNSEEN_PASSAGES = 20


class RelatedWords(NamedTuple):
    scores: Floats
    """For each passage, how well its words stand in for those of the query that it lacks."""
    best_rows: Ints
    """The allowed passages that do best by the query's own words and the related ones."""


def for_query(search: Search, bm25: Bm25) -> RelatedWords | None:
    """Score related words for an English question. Keywords and pasted pages mean their own."""
    query, table = search.query, search.index.table
    in_english = search.index.analyzer.language == query.language == languages.ENGLISH
    literal = query.lookup or query.quoted or query.length or search.request.mode == "full_text"
    if literal or not in_english:
        return None
    scores = np.zeros(table.size)
    for word, weight in zip(query.words, bm25.weights.tolist(), strict=True):
        scores += _stand_ins(word, search.index) * weight
    rows = np.logical_and(scores, search.allowed).nonzero()[0]
    length = table.length.take(rows) / table.usual_lengths.take(table.category.take(rows))
    scores[rows] /= 1 + _LENGTH_EFFECT * (length - 1)
    match = scores.take(rows) + bm25.score(rows)
    return RelatedWords(scores, best(rows, match, search.request.candidates))


def _stand_ins(word: str, index: ScopeIndex) -> Floats:
    """Return, for each passage without a word, the worth of its best related word, from 0 to 1."""
    size, (terms, likeness) = index.table.size, _related(word, index.analyzer)
    found = index.postings.find([index.analyzer.term(word), *terms])
    rarity = np.log(
        (size + _UNSEEN_PASSAGES) / (np.bincount(found.term, None, len(terms) + 1) + 0.5)
    )
    # A related word that is commoner than the query's own says less.
    worth = np.array([0.0, *likeness]) ** 2 * np.minimum(rarity / rarity[0], 1)
    stand_ins = np.zeros(size)
    np.maximum.at(stand_ins, found.row, worth.take(found.term))
    stand_ins[found.row[found.term == 0]] = 0
    return stand_ins


@functools.lru_cache(4096)
def _related(word: str, analyzer: words.Analyzer) -> tuple[list[int], list[float]]:
    """Return the terms of the words nearest in meaning to a word, and how near each is."""
    vectors = word_vectors()
    own = vectors.of(np.array(vectors.ids(word))).sum(axis=0)
    own = np.rint(own * (SCALE / np.linalg.norm(own))).astype(np.int8)
    dots = np.asarray(numkong.cdist(own[None], vectors.table, metric="dot", out_dtype="float64"))[0]
    nearest = best(np.arange(len(dots)), dots, _NEAREST)
    found: dict[int, float] = {}
    for piece in sorted(nearest.tolist(), key=lambda piece: -dots[piece]):
        other = vectors.pieces[piece]
        if other.isalpha() and len(other) > 2 and other not in english.STOP_WORDS:
            found.setdefault(analyzer.term(other), dots[piece] / SCALE**2)
    found.pop(analyzer.term(word), None)
    return list(found)[:_RELATED], list(found.values())[:_RELATED]
