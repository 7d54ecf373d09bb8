"""Putting the ranked candidates in order, and making hits of the best."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.passage_table import MESSAGE, SUMMARY
from lossless_memory.recall.masks import Summaries
from lossless_memory.recall.ranking import ranker
from lossless_memory.recall.ranking.candidates import Candidates
from lossless_memory.recall.results import Hit
from lossless_memory.recall.search import Search
from lossless_memory.text import words

_LEAST_OF_NEIGHBOUR = 0.15  # The total that a record needs if no retriever proposed it.


def best_hits(
    search: Search, candidates: Candidates, count: int
) -> tuple[list[Hit], ranker.Ranking]:
    """Return the `count` best hits, with the part of the ranking that is theirs."""
    table, validity = search.index.table, search.validity
    ranking = ranker.rank(candidates.signals, table.wordiness)
    top = _order(search, candidates, ranking.total, count)
    passages, ranking = candidates.passages[top], ranking.take(top)
    terms = frozenset(search.query.terms)
    highlight = partial(words.highlights, search.index.analyzer.language, terms)
    records = map(validity.present, search.view.records(table.seq[passages].tolist()))
    columns = table.start[passages], table.end[passages], ranker.scores(ranking.total)
    return [
        Hit(
            record=record,
            text=record.text[start:end],
            score=score,
            signals=signals,
            flags=validity.flags(record),
            start=start,
            highlight=highlight,
        )
        for record, signals, start, end, score in zip(
            records, ranking.explain(), *(column.tolist() for column in columns), strict=True
        )
    ], ranking


def _order(search: Search, candidates: Candidates, totals: Floats, count: int) -> Ints:
    """Return the positions of the best candidates, without those that would add nothing."""
    order, rows = (-totals).argsort(kind="stable"), candidates.first_rows
    if totals[order[:count][-1]] < _LEAST_OF_NEIGHBOUR:
        worthy = (totals >= _LEAST_OF_NEIGHBOUR) | np.isin(rows, candidates.proposed)
        order = order[worthy[order]]
    if not search.index.table.category_sizes[SUMMARY]:
        return order[:count]
    return np.fromiter(islice(_without_beaten_summaries(search, rows, totals, order), count), int)


def _without_beaten_summaries(
    search: Search, rows: Ints, totals: Floats, order: Ints
) -> Iterator[int]:
    """Pass over each summary that scores below one of the messages that it covers."""
    view, table = search.view, search.index.table
    seqs, categories = table.seq[rows], table.category[rows]
    for position in order.tolist():
        if categories[position] == SUMMARY:
            first, last = map(view.seq, view.project(Summaries).ends[view.ids[seqs[position]]])
            originals = totals[(categories == MESSAGE) & (seqs >= first) & (seqs <= last)]
            if originals.max(initial=-np.inf) > totals[position]:
                continue
        yield position
