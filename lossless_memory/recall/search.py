"""One search of one scope: candidates and their neighbours in, ranked hits out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

import attrs
import numpy as np

from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, Mask, best, distinct
from lossless_memory.recall.index.passage_table import BEFORE, MESSAGE, SUMMARY
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.masks import Summaries
from lossless_memory.recall.parsed_query import Question, flatten
from lossless_memory.recall.ranking import features, ranker
from lossless_memory.recall.results import Hit
from lossless_memory.recall.retrievers import builtin
from lossless_memory.recall.retrievers.registry import FTS, VECTOR
from lossless_memory.recall.standing import Standing
from lossless_memory.text import words

_QUOTED_CHECKS, _UNQUOTED_CHECKS = 400, 12
_LEAST_OF_NEIGHBOUR = 0.15


@attrs.frozen(eq=False)
class Candidates:
    """Parallel columns, in journal order. `yields` says if each retriever found anything.

    `seeds` are the first_rows that were proposed. The others are their neighbours.
    """

    first_rows: Ints
    passages: Ints
    signals: features.Signals
    seeds: Ints
    yields: Mapping[str, bool]

    def rank(self, wordiness: float) -> ranker.Ranking:
        with_vectors = "hybrid" if FTS in self.signals else "semantic"
        model = with_vectors if VECTOR in self.signals else "full_text"
        return ranker.rank(model, self.signals, wordiness)


@attrs.frozen(eq=False)
class Search:
    """Use it only while the view is held."""

    view: View
    index: ScopeIndex
    question: Question
    allowed: Mask

    def gather(
        self,
        count: int,
        *,
        by_words: bool,
        weigh_words: bool,
        vector: Floats | None,
        proposed: Mapping[str, Mapping[str, float]],
    ) -> Candidates:
        """Return each retriever's best records and their neighbours, with all their signals."""
        index, table, question = self.index, self.index.table, self.question
        word_match = builtin.WordMatch(index, question) if weigh_words else None
        meaning = None
        if vector is not None and index.vectors:
            meaning = builtin.MeaningMatch(index, index.vectors, vector)
        tops = {FTS: self._top(word_match, count)} if word_match and by_words else {}
        if meaning:
            tops[VECTOR] = self._top(meaning, count)
        outside = {name: self._placed(scores, count) for name, scores in proposed.items()}
        yields = {name: bool(len(rows)) for name, rows in tops.items()}
        yields |= {name: bool(len(first_rows)) for name, (first_rows, _) in outside.items()}
        outside = {ranker.PROPOSED + name: placed for name, placed in outside.items()}
        if word_match and question.phrases:
            outside["phrase"] = self._with_phrases(word_match)
        found = [*tops.values(), *(first_rows for first_rows, _ in outside.values())]
        seeds = table.first_row.take(np.concatenate([*found, self._dated(word_match, count)]))
        first_rows = distinct(table.neighbours.take(seeds, axis=0)[:, BEFORE:])
        first_rows = first_rows[self.allowed[first_rows]]
        if not len(first_rows):
            return Candidates(first_rows, first_rows, {}, seeds, yields)
        measured, passages = features.Measurer(index, question, first_rows).measure(
            word_match, meaning
        )
        if table.category_sizes[SUMMARY] and (table.category[first_rows] == MESSAGE).any():
            measured["summary"] = (
                table.category[first_rows] == SUMMARY
            )  # It must do better than a message.
        for name, (theirs, scores) in outside.items():
            if len(theirs):
                measured[name] = column = np.zeros(len(first_rows))
                column[first_rows.searchsorted(theirs)] = scores
        return Candidates(first_rows, passages, measured, seeds, yields)

    def hits(self, candidates: Candidates, count: int, standing: Standing) -> list[Hit]:
        ranking = candidates.rank(self.index.table.wordiness)
        top = self._order(candidates, ranking.total, count)
        passages, scores = candidates.passages[top], ranker.scores(ranking.total[top])
        table, terms = self.index.table, frozenset(self.question.terms)
        highlight = partial(words.highlights, self.index.analyzer.language, terms)
        records = map(standing.present, self.view.records(table.seq[passages].tolist()))
        columns = table.start[passages].tolist(), table.end[passages].tolist(), scores.tolist()
        return [
            Hit(
                record=record,
                text=record.text[start:end],
                score=score,
                signals=parts,
                flags=standing.flags(record),
                start=start,
                highlight=highlight,
            )
            for record, parts, start, end, score in zip(
                records, ranking.explain(top), *columns, strict=True
            )
        ]

    def _top(self, match: builtin.WordMatch | builtin.MeaningMatch, count: int) -> Ints:
        """Return the best passages of at least `count` records, however long a few of them are."""
        table, allowed = self.index.table, self.allowed
        rows = found = match.top(allowed, count)
        while (
            len(found) == count
            and len(first_rows := set(table.first_row[rows].tolist())) < count * 0.8
        ):
            allowed = allowed.copy()
            allowed[self.index.rows_of(set(table.seq[list(first_rows)].tolist()))] = False
            found = match.top(allowed, count)
            rows = np.concatenate([rows, found])
        return rows

    def _dated(self, word_match: builtin.WordMatch | None, count: int) -> Ints:
        """Return the likeliest passages among those from, or about, a date that is asked for."""
        if not (word_match and self.question.periods):
            return NO_ROWS
        table = self.index.table
        chosen = features.during(table.at[: table.size], self.question.periods)
        chosen[self.index.postings.find(self.question.date_terms).row] = True
        rows = np.flatnonzero(chosen & self.allowed)
        return best(rows, word_match.scores[rows] + table.length[rows] / 1000, count)

    def _with_phrases(self, word_match: builtin.WordMatch) -> tuple[Ints, Floats]:
        """Return the records that hold a phrase word for word, and how much that says of each."""
        question, table, analyzer = self.question, self.index.table, self.index.analyzer
        checks, worth = (_QUOTED_CHECKS, 1.0) if question.quoted else (_UNQUOTED_CHECKS, 0.5)
        held: defaultdict[int, float] = defaultdict(float)
        for phrase in question.phrases:
            first_rows = builtin.holding(self.index, question.terms.keys() & analyzer.terms(phrase))
            first_rows = NO_ROWS if first_rows is None else first_rows[self.allowed[first_rows]]
            first_rows = best(
                first_rows,
                word_match.scores[first_rows] * (table.category[first_rows] != SUMMARY),
                checks,
            )
            records = self.view.records(table.seq[first_rows].tolist())
            for first_row, record in zip(first_rows.tolist(), records, strict=True):
                if phrase in flatten(record.text):
                    held[first_row] += worth / len(question.phrases)
        return np.array(list(held), np.intp), np.array(list(held.values()))

    def _placed(self, scores: Mapping[str, float], count: int) -> tuple[Ints, Floats]:
        """Return the first rows and scores of a retriever's best ids that may be returned."""
        if not scores:
            return NO_ROWS, np.zeros(0)
        first_rows = self.index.table.first_rows([self.view.find(id) or 0 for id in scores])
        values, passing = np.array(list(scores.values())), self.allowed[first_rows].nonzero()[0]
        kept = best(passing, values[passing], count)
        return first_rows[kept], values[kept]

    def _order(self, candidates: Candidates, totals: Floats, count: int) -> Ints:
        """Return the places of the best candidates, without those that would add nothing."""
        order = (-totals).argsort(kind="stable")
        if totals[order[:count][-1]] < _LEAST_OF_NEIGHBOUR:
            worthy = (totals >= _LEAST_OF_NEIGHBOUR) | np.isin(
                candidates.first_rows, candidates.seeds
            )
            order = order[worthy[order]]
        if not self.index.table.category_sizes[SUMMARY]:
            return order[:count]
        return np.fromiter(
            islice(self._uncrowded(candidates.first_rows, totals, order), count), np.intp
        )

    def _uncrowded(self, first_rows: Ints, totals: Floats, order: Ints) -> Iterator[int]:
        view, table = self.view, self.index.table
        seqs, categories = table.seq[first_rows], table.category[first_rows]
        for place in order.tolist():
            if categories[place] == SUMMARY:
                first, last = map(view.seq, view.project(Summaries).ends[view.ids[seqs[place]]])
                originals = totals[(categories == MESSAGE) & (seqs >= first) & (seqs <= last)]
                if originals.max(initial=-np.inf) > totals[place]:
                    continue
            yield place
