"""Putting the ranked candidates in order, and making hits of the best."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.passage_table import MESSAGE, SUMMARY
from lossless_memory.recall.masks import Summaries
from lossless_memory.recall.ranking import order, ranker, repeats
from lossless_memory.recall.ranking.candidates import Candidates
from lossless_memory.recall.results import Hit
from lossless_memory.recall.search import Search
from lossless_memory.text import times, words

_LEAST_OF_NEIGHBOUR = 0.15  # The total that a record needs if no retriever proposed it.


def best_hits(
    search: Search, candidates: Candidates, count: int
) -> tuple[list[Hit], ranker.Ranking]:
    """Return the `count` best hits, with the part of the ranking that is theirs."""
    table, ranking = (
        search.index.table,
        ranker.rank(candidates.signals, candidates.gates),
    )
    kept = _worth_a_place(candidates, ranking.total)
    kept = kept[repeats.first_of_each(search, candidates.first_rows.take(kept))]
    rules = [order.current_notes(candidates)]
    if search.query.intent.recency:
        head = kept[: order.HEAD]
        at = table.at.take(repeats.copies(search, candidates.passages.take(head)).latest)
        rules.insert(0, order.later_statements(search, candidates, head, at, ranking.total[head]))
    if any(rules):
        ranking = ranking.obeying(tuple(filter(None, rules)))
        kept = kept[(-ranking.total.take(kept)).argsort(kind="stable")]
    if table.category_sizes[SUMMARY]:
        unbeaten = _without_beaten_summaries(search, candidates.first_rows, ranking.total, kept)
        kept = np.fromiter(islice(unbeaten, count), np.intp)
    ranking = ranking.take(kept[:count])
    copies = repeats.copies(search, candidates.passages.take(kept[:count]))
    return make_hits(search, copies, ranking), ranking


def make_hits(search: Search, copies: repeats.Copies, ranking: ranker.Ranking) -> list[Hit]:
    table, validity, shown = search.index.table, search.validity, copies.shown
    terms = frozenset(search.query.terms)
    highlight = partial(words.highlights, search.index.analyzer.language, terms)
    records = map(validity.present, search.view.records(table.seq[shown].tolist()))
    columns = [table.start[shown], table.end[shown], ranker.scores(ranking.total), shown]
    columns += [copies.counts, table.at[copies.latest]]
    return [
        Hit(
            record=record,
            text=record.text[start:end],
            score=score,
            signals=signals,
            flags=validity.flags(record) + search.demoted.flags(row),
            start=start,
            repeats=count,
            last_at=times.from_micros(last) if count > 1 else record.at,
            scope=search.view.scope,
            highlight=highlight,
        )
        for record, signals, start, end, score, row, count, last in zip(
            records, ranking.explain(), *(column.tolist() for column in columns), strict=True
        )
    ]


def _worth_a_place(candidates: Candidates, totals: Floats) -> Ints:
    """Return the candidates' positions, best first, without neighbours that would add nothing."""
    worthy = totals >= _LEAST_OF_NEIGHBOUR
    worthy[candidates.first_rows.searchsorted(candidates.proposed)] = True
    ordered = (-totals).argsort(kind="stable")
    return np.asarray(ordered[worthy.take(ordered)])


def _without_beaten_summaries(
    search: Search, rows: Ints, totals: Floats, ordered: Ints
) -> Iterator[int]:
    """Pass over each summary that scores below one of the messages that it covers."""
    view, table = search.view, search.index.table
    seqs, categories = table.seq[rows], table.category[rows]
    for position in ordered.tolist():
        if categories[position] == SUMMARY:
            first, last = map(view.seq, view.project(Summaries).ends[view.ids[seqs[position]]])
            originals = totals[(categories == MESSAGE) & (seqs >= first) & (seqs <= last)]
            if originals.max(initial=-np.inf) > totals[position]:
                continue
        yield position
