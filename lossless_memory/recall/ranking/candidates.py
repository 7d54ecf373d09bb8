"""Pooling the retrievers' proposals, adding their neighbours, and measuring them all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import NO_ROWS, Ints, best, distinct
from lossless_memory.recall.index.passage_table import BEFORE, MESSAGE, SUMMARY
from lossless_memory.recall.ranking import second_hop
from lossless_memory.recall.ranking.features import FeatureExtractor, Signals
from lossless_memory.recall.retrievers import related_words
from lossless_memory.recall.retrievers.interface import Proposal
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine, records_with_all
from lossless_memory.recall.search import Search
from lossless_memory.recall.time.ranges import TimeRanges
from lossless_memory.text import sameness

_QUOTED_CHECKS, _UNQUOTED_CHECKS = 400, 12
_ONE_FACT = 24  # Words. A longer message may be found for another fact than the replaced one.


@attrs.frozen(eq=False)
class Candidates:
    """Records in journal order: each one's first row, its best passage and its signals.

    `proposed` has the first rows that a retriever found. The others came with them.
    `successors` has, for each message whose note was replaced, what holds in its place.
    """

    first_rows: Ints
    passages: Ints
    signals: Signals
    proposed: Ints
    successors: Mapping[int, Sequence[int]]
    bm25: Bm25 | None
    cosine: Cosine | None


def gather(search: Search, proposals: Sequence[Proposal]) -> Candidates | None:
    """Return the proposed records and their neighbours, or None if there are none."""
    table, query = search.index.table, search.query
    bm25 = next((each.bm25 for each in proposals if each.bm25), None)
    cosine = next((each.cosine for each in proposals if each.cosine), None)
    if bm25 and query.phrases:
        proposals = [*proposals, _with_phrases(search, bm25)]
    if bm25 and search.times:
        proposals = [*proposals, _dated(search, search.times, bm25)]
    proposals = [each for each in proposals if len(each.rows)]
    found = np.concatenate([NO_ROWS, *(each.rows for each in proposals)])
    anchors = second_hop.choose_anchors(search, found, bm25, cosine)
    proposed = table.first_row.take(found)
    related = None if cosine or not bm25 else related_words.for_query(search, bm25)
    rows = _with_surroundings(search, proposed, related)
    if not len(rows):
        return None
    successors = _successors(search, rows, [each for each in (bm25, cosine) if each])
    if successors:
        proposed = np.array([*proposed.tolist(), *chain.from_iterable(successors.values())])
        rows = distinct(np.concatenate([rows, proposed]))
    extractor = FeatureExtractor(search, rows, bm25, cosine)
    signals = extractor.extract(anchors, related)
    if successors:
        signals["replaced"] = np.isin(rows, list(successors))
    if table.category_sizes[SUMMARY] and (table.category[rows] == MESSAGE).any():
        signals["summary"] = table.category[rows] == SUMMARY  # A handicap against messages.
    for proposal in proposals:
        for name, scores in proposal.signals.items():
            signals[name] = np.zeros(len(rows))
            signals[name][rows.searchsorted(proposal.rows)] = scores
    return Candidates(rows, extractor.passages, signals, proposed, successors, bm25, cosine)


def _with_surroundings(
    search: Search,
    proposed: Ints,
    related: related_words.RelatedWords | None,
) -> Ints:
    """Return the allowed first rows among the proposed records and their neighbours."""
    table = search.index.table
    pool = [table.neighbours.take(proposed, axis=0)[:, BEFORE:].ravel()]
    if related:
        pool.append(table.first_row.take(related.best_rows))
    rows = distinct(np.concatenate(pool))
    return rows[search.allowed[rows]]


def _successors(
    search: Search, rows: Ints, scorers: Sequence[Bm25 | Cosine]
) -> dict[int, list[int]]:
    """Return the first rows of what replaced the notes of these messages, by message."""
    view, table = search.view, search.index.table
    found: dict[int, list[int]] = {}
    ids = (view.ids[seq] for seq in table.seq.take(rows).tolist())
    for message, old, current in search.facts.replacements(ids):
        own, note, *others = table.first_rows(
            [view.find(id) or 0 for id in (message, old, *current)]
        )
        pair = np.array([own, note])
        match = sum((each.score(pair) for each in scorers), np.zeros(2))
        if table.length[own] <= _ONE_FACT or match[1] >= match[0] / 2:
            found.setdefault(int(own), []).extend(int(row) for row in others if search.allowed[row])
    return found


def _dated(search: Search, times: TimeRanges, bm25: Bm25) -> Proposal:
    """Propose the likeliest passages among those from, or about, a date in the query."""
    table, query = search.index.table, search.query
    chosen = times.contains(table.at[: table.size])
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
            if phrase in sameness.ignoring_case(record.text):
                scores[row] += worth / len(query.phrases)
    return Proposal(np.array(list(scores), np.intp), {"phrase": np.array(list(scores.values()))})
