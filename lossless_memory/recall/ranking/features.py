"""What the ranker knows of each candidate.

A message rarely holds its own subject, so many signals are about what was said around it.
"""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Floats, Ints, runs
from lossless_memory.recall.index.passage_table import AFTER, BEFORE, EARLIER, FORM, LATER, OWN
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

Signals: TypeAlias = dict[str, NDArray[Any]]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

_ANSWERS = {"time": PassageTrait.TIME, "number": PassageTrait.NUMBER, "name": PassageTrait.NAME}
# A note or a source has no neighbours. This share of its own match stands in for theirs.
_CONTEXT_OF_NOTE = 0.4
# Priors, such as a message's length or neighbours, help among many messages. In a small scope, and
# for bare keywords, they are turned down, and the signals named `few` make the match itself decide.
_FEW_MESSAGES, _LOOKUP_PRIOR = 30, 0.2

_S = TypeVar("_S", bound=np.generic)


class FeatureExtractor:
    """Measures the records at `first_rows`, each in the middle of five neighbouring messages."""

    def __init__(self, search: Search, first_rows: Ints) -> None:
        index, query, self._times = search.index, search.query, search.times
        self._index, self._query, self._first_rows = index, query, first_rows
        self._table = table = index.table
        around = table.neighbours.take(first_rows, axis=0).T
        self._rows: Ints = around.ravel()
        self._starts: Ints | None = None
        if np.count_nonzero((spans := table.passage_count.take(self._rows)) > 1):
            self._rows, self._starts = runs(self._rows, np.maximum(spans, 1))
        self._session = table.session.take(first_rows)
        self._notes = (self._session == 0).nonzero()[0]  # With sources and summaries.
        asking = _LOOKUP_PRIOR if query.lookup else 1.0
        self._after_question = (table.traits.take(around[BEFORE]) & PassageTrait.ASKS > 0) * asking
        few = _FEW_MESSAGES / (table.messages + _FEW_MESSAGES)
        self._prior = (1 - few) * asking
        self._few = max(few, (1 - asking) / 2)

    def extract(self, bm25: Bm25 | None, cosine: Cosine | None) -> tuple[Signals, Ints]:
        """Return the signals, and the row of each record's best passage."""
        signals, fit = Signals(), np.zeros(len(self._rows))
        if bm25:
            fit += (scores := bm25.scores.take(self._rows))
            signals |= self._near("fts", scores) | self._coverage(bm25)
        if cosine:
            fit += (cosines := cosine.score(self._rows))
            signals |= self._near("vector", cosines)
            signals["vector.few"] = (own := signals["vector"]) * self._few
            signals["vector.opening"] = self._opening(own, cosines)
        if bm25 and cosine:  # Meaning counts for most where no word is shared.
            signals["vector.alone"] = signals["vector"] * np.exp(-signals["fts"])
        passages = self._best_passages(fit)
        form = self._table.form.take(passages, axis=0).T * self._prior
        signals |= dict(zip(FORM, form, strict=True)) | self._speaker(bm25) | self._date()
        for want in self._query.wants:
            holds = self._table.traits.take(passages) & _ANSWERS[want] > 0
            signals[f"answer.{want}"] = holds * self._prior
        return signals, passages

    def _near(self, family: str, scores: Floats) -> Signals:
        """Return the score of each record, of its neighbours, and of the best of its session."""
        near = self._by_record(np.maximum, scores)
        own, asked, near = near[OWN], near[BEFORE] * self._after_question, near * self._prior
        best = np.zeros(self._table.sessions + 1)
        np.maximum.at(best, self._session, own)
        session = (best.take(self._session) - own) * self._prior
        if len(self._notes):
            near[:, self._notes], session[self._notes] = (
                _CONTEXT_OF_NOTE * near[OWN, self._notes],
                0,
            )
        return {
            family: own,
            f"context.{family}_earlier": near[EARLIER],
            f"context.{family}_asked": asked,
            f"context.{family}_after": near[AFTER],
            f"context.{family}_session": own + session,
        }

    def _opening(self, own: Floats, cosines: Floats) -> Floats:
        """Return the cosine of each message's first passage, which tends to hold its subject."""
        if self._starts is None:
            return own
        opening = cosines[self._starts.reshape(5, -1)[OWN]]
        opening[self._notes] = own[self._notes]
        return np.asarray(opening)

    def _coverage(self, bm25: Bm25) -> Signals:
        """Return how much of the query each record holds, alone and with its neighbours."""
        held = self._by_record(np.bitwise_or, bm25.held.take(self._rows))
        own, before = held[OWN], held[EARLIER] | held[BEFORE]
        lead_up = own | before
        window = lead_up | held[AFTER] | held[LATER]
        terms = bm25.unpack(np.array([own, own & ~before, lead_up, window]))
        covered = terms @ bm25.weights
        covered = covered * self._prior + covered[0] * (1 - self._prior)
        complete = np.square(np.square(terms[0] @ np.square(bm25.weights)))
        return {
            "fts.complete": complete,
            "fts.few": complete * (1 - self._prior),
            "fts.fresh": covered[1],
            "context.lead_up": covered[2],
            "context.window": covered[3],
        }

    def _speaker(self, bm25: Bm25 | None) -> Signals:
        table, query = self._table, self._query
        named = [speaker for name in query.names for speaker in table.speakers_by_word[name]]
        likely = table.spoken_by(
            self._first_rows, named or table.speakers_by_role.get(query.role, ())
        )
        likely[self._notes] = True
        if named and bm25 and len(self._notes):  # A note is about those whom it names.
            likely[self._notes] = bm25.holds(
                map(self._index.analyzer.term, query.names), self._first_rows[self._notes]
            )
        return {"speaker.named": likely} if named else {"speaker.role": ~likely * -self._prior}

    def _date(self) -> Signals:
        table, query = self._table, self._query
        if not self._times:
            return {}
        late = self._times.days_late(table.at[self._first_rows])
        mentioning = table.first_row[self._index.postings.find(query.date_terms).row]
        mentioned = np.isin(self._first_rows, mentioning)
        return {
            "date.within": late == 0,
            "date.few": ((late == 0) | mentioned) * self._few,
            "date.soon_after": np.exp(-np.abs(late) / 7) * (late > 0),
            "date.mentioned": mentioned,
        }

    def _by_record(self, combine: np.ufunc, values: NDArray[_S]) -> NDArray[_S]:
        """Combine the values of each record's passages. The rows are the five neighbours."""
        if self._starts is not None:
            values = combine.reduceat(values, self._starts)
        return values.reshape(5, -1)

    def _best_passages(self, fit: Floats) -> Ints:
        if (starts := self._starts) is None:
            return self._first_rows
        highest = np.repeat(np.maximum.reduceat(fit, starts), np.diff(starts, append=len(fit)))
        tops = (fit == highest).nonzero()[0]
        return np.asarray(self._rows[tops[tops.searchsorted(starts.reshape(5, -1)[OWN])]])
