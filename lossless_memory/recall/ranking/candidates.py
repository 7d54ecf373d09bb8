"""Pooling the retrievers' proposals, adding their neighbours, and measuring them all."""

from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import NO_ROWS, Ints, best, distinct
from lossless_memory.recall.index.passage_table import BEFORE, MESSAGE, SUMMARY
from lossless_memory.recall.parsed_query import flatten
from lossless_memory.recall.ranking.features import FeatureExtractor, Signals, during
from lossless_memory.recall.retrievers.interface import Proposal
from lossless_memory.recall.retrievers.scorers import Bm25, records_with_all
from lossless_memory.recall.search import Search

_QUOTED_CHECKS, _UNQUOTED_CHECKS = 400, 12


@attrs.frozen(eq=False)
class Candidates:
    """Records in journal order: each one's first row, its best passage and its signals.

    `proposed` has the first rows that a retriever found. The others are their neighbours.
    """

    first_rows: Ints
    passages: Ints
    signals: Signals
    proposed: Ints


def gather(search: Search, proposals: Sequence[Proposal]) -> Candidates | None:
    """Return the proposed records and their neighbours, or None if there are none."""
    table, query = search.index.table, search.query
    bm25 = next((each.bm25 for each in proposals if each.bm25), None)
    cosine = next((each.cosine for each in proposals if each.cosine), None)
    if bm25 and query.phrases:
        proposals = [*proposals, _with_phrases(search, bm25)]
    if bm25 and query.periods:
        proposals = [*proposals, _dated(search, bm25)]
    proposed = table.first_row.take(np.concatenate([NO_ROWS, *(each.rows for each in proposals)]))
    rows = distinct(table.neighbours.take(proposed, axis=0)[:, BEFORE:])
    rows = rows[search.allowed[rows]]
    if not len(rows):
        return None
    signals, passages = FeatureExtractor(search.index, query, rows).extract(bm25, cosine)
    if table.category_sizes[SUMMARY] and (table.category[rows] == MESSAGE).any():
        signals["summary"] = table.category[rows] == SUMMARY  # A handicap against messages.
    for proposal in proposals:
        for name, scores in proposal.signals.items() if len(proposal.rows) else ():
            signals[name] = np.zeros(len(rows))
            signals[name][rows.searchsorted(proposal.rows)] = scores
    return Candidates(rows, passages, signals, proposed)


def _dated(search: Search, bm25: Bm25) -> Proposal:
    """Propose the likeliest passages among those from, or about, a date in the query."""
    table, query = search.index.table, search.query
    chosen = during(table.at[: table.size], query.periods)
    chosen[search.index.postings.find(query.date_terms).row] = True
    rows = np.flatnonzero(chosen & search.allowed)
    longer_first = table.length[rows] / 1000
    return Proposal(best(rows, bm25.scores[rows] + longer_first, search.request.candidates))


def _with_phrases(search: Search, bm25: Bm25) -> Proposal:
    """Propose the records that hold a phrase of the query word for word."""
    query, index, table = search.query, search.index, search.index.table
    checks, worth = (_QUOTED_CHECKS, 1.0) if query.quoted else (_UNQUOTED_CHECKS, 0.5)
    scores: defaultdict[int, float] = defaultdict(float)
    for phrase in query.phrases:
        rows = records_with_all(index, query.terms.keys() & index.analyzer.terms(phrase))
        rows = NO_ROWS if rows is None else rows[search.allowed[rows]]
        rows = best(rows, np.where(table.category[rows] == SUMMARY, 0, bm25.scores[rows]), checks)
        records = search.view.records(table.seq[rows].tolist())
        for row, record in zip(rows.tolist(), records, strict=True):
            if phrase in flatten(record.text):
                scores[row] += worth / len(query.phrases)
    return Proposal(np.array(list(scores), np.intp), {"phrase": np.array(list(scores.values()))})
