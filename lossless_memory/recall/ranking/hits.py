"""Putting the ranked candidates in order, and making hits of the best."""

from collections.abc import Iterator, Sequence
from itertools import islice

import attrs
import numpy as np

from lossless_memory.journal.records.synthesis import Source
from lossless_memory.recall import excerpts
from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints
from lossless_memory.recall.index.passage_table import MESSAGE, SUMMARY, Passages
from lossless_memory.recall.masks import Summaries
from lossless_memory.recall.ranking import order, ranker, repeats
from lossless_memory.recall.ranking.candidates import Candidates
from lossless_memory.recall.results import Hit
from lossless_memory.recall.search import Search
from lossless_memory.text import times, words

_LEAST_OF_NEIGHBOUR = 0.22  # The total that a record needs if no retriever proposed it.
# A document's score comes from all its passages together, so it overrates each further excerpt.
_SECOND_EXCERPT, _EACH_FURTHER = 0.6, 0.9


@attrs.frozen(eq=False)
class Explanation:
    """The `HitDetails` of one search. It holds nothing of the index, and can be pickled.

    The hit at position `n` has the matches from `first_passages[n]` to the next hit's.
    """

    ranking: ranker.Ranking
    language: str
    terms: dict[int, float]
    first_passages: Ints = NO_ROWS
    word_matches: Floats | None = None
    meaning_matches: Floats | None = None

    def signals(self, position: int) -> dict[str, float]:
        return self.ranking.explain(position)

    def highlights(self, text: str) -> list[tuple[int, int]]:
        return words.analyzer(self.language).spans(self.terms.keys(), text)

    def excerpts(self, position: int, text: str, score: float) -> Sequence[excerpts.Excerpt]:
        if self.word_matches is None or self.meaning_matches is None:
            return ()
        own = slice(*self.first_passages[position : position + 2])
        pairs = self.word_matches[own].tolist(), self.meaning_matches[own].tolist()
        matches = list(map(excerpts.PassageMatch, *pairs))
        return excerpts.choose(text, matches, self.terms, words.analyzer(self.language), score)


@attrs.frozen(eq=False)
class Ranked:
    """One scope's hits, best first. `explanation.ranking` has a total for each."""

    hits: list[Hit]
    explanation: Explanation


def best_hits(search: Search, candidates: Candidates, count: int) -> Ranked:
    """Return the `count` best hits. Past the first, those below `min_score` are never read."""
    table = search.index.table
    ranking = ranker.rank(candidates.signals)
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
    kept = kept[:count]
    if search.request.min_score and not search.request.deep:
        high_enough = ranker.scores(ranking.total.take(kept)) >= search.request.min_score
        kept = kept[: max(np.count_nonzero(high_enough), 1)]
    copies = repeats.copies(search, candidates.passages.take(kept))
    return make_hits(search, copies, _explain(search, candidates, copies, ranking.take(kept)))


def make_hits(search: Search, copies: repeats.Copies, explanation: Explanation) -> Ranked:
    table, facts, shown = search.index.table, search.facts, copies.shown
    columns = zip(
        search.view.records(table.seq.take(shown).tolist()),
        shown.tolist(),
        table.start.take(shown).tolist(),
        table.end.take(shown).tolist(),
        ranker.scores(explanation.ranking.total).tolist(),
        copies.counts.tolist(),
        copies.latest.tolist(),
        strict=True,
    )
    hits = [
        Hit(
            record=facts.present(record),
            text=record.text[start:end],
            score=score,
            flags=facts.flags(record) + search.demoted.flags(row),
            start=start,
            repeats=count,
            last_at=times.from_micros(int(table.at[latest])) if count > 1 else record.at,
            scope=search.view.scope,
            details=explanation,
            position=position,
        )
        for position, (record, row, start, end, score, count, latest) in enumerate(columns)
    ]
    return Ranked(hits, explanation)


def with_documents_spread(hits: Sequence[Hit]) -> list[Hit]:
    """Give each excerpt of a long document a hit of its own.

    The first has the document's place. The others pass only records that match far less well.
    """
    spread: list[Hit] = []
    for hit in hits:
        is_long_document = isinstance(hit.record, Source) and hit.text != hit.record.text
        spread += _excerpts_as_hits(hit) if is_long_document else [hit]
    return sorted(spread, key=lambda hit: -hit.score) if len(spread) > len(hits) else spread


def _excerpts_as_hits(hit: Hit) -> Iterator[Hit]:
    share = 1.0
    for n, part in enumerate(hit.excerpts):
        score = part.score * share
        yield attrs.evolve(
            hit, text=part.text, start=part.start, score=score, known_excerpts=hit.excerpts
        )
        share *= _EACH_FURTHER if n else _SECOND_EXCERPT


def _explain(
    search: Search, candidates: Candidates, copies: repeats.Copies, ranking: ranker.Ranking
) -> Explanation:
    """Keep what the hits' details will need, since the index may change before they are read."""
    table, bm25, cosine = search.index.table, candidates.bm25, candidates.cosine
    explanation = Explanation(ranking, search.index.analyzer.language, search.query.terms)
    passages = Passages(table, table.first_row.take(copies.shown))
    if not passages.any_long:
        return explanation
    rows = passages.rows
    return attrs.evolve(
        explanation,
        first_passages=np.append(passages.starts, len(rows)),
        word_matches=bm25.score(rows) if bm25 else np.zeros(len(rows)),
        meaning_matches=cosine.score_all(passages) if cosine else np.zeros(len(rows)),
    )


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
