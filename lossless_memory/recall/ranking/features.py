"""What the ranker knows of each candidate.

A message rarely holds its own subject, so many signals are about what was said around it.
"""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Floats, Ints, runs
from lossless_memory.recall.index.passage_table import AFTER, BEFORE, EARLIER, FORM, LATER, OWN
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.ranking.second_hop import Anchors
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

Signals: TypeAlias = dict[str, NDArray[Any]]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

GATES = ("short", "several", "advice", "writing", "long_query")
"""What a weight may depend on: how short the messages around a candidate are, and the query."""

_ANSWERS = {
    "time": PassageTrait.TIME,
    "number": PassageTrait.NUMBER,
    "name": PassageTrait.NAME,
    "money": PassageTrait.MONEY,
    "error": PassageTrait.FAILURE,
    "command": PassageTrait.TOOL_CALL,
    "deed": PassageTrait.DEED,
    "taste": PassageTrait.TASTE,
}
_SHORT_MESSAGE = 50  # Words.
_THREAD_ROWS = 16
_MISSING_NEIGHBOUR = 0.6  # The share of a record's own match that stands in for one.
# Priors, such as a message's length or neighbours, help among many messages. In a small scope, and
# for bare keywords, they are turned down, and the signals named `few` make the match itself decide.
_FEW_MESSAGES, _LOOKUP_PRIOR = 30, 0.2

_S = TypeVar("_S", bound=np.generic)


class FeatureExtractor:
    """Measures the records at `first_rows`, each in the middle of five neighbouring messages."""

    def __init__(self, search: Search, first_rows: Ints) -> None:
        self._search, self._query, self._first_rows = search, search.query, first_rows
        self._table = table = search.index.table
        around = table.neighbours.take(first_rows, axis=0).T
        self._absent = around == 0
        self._rows: Ints = around.ravel()
        self._starts: Ints | None = None
        if np.count_nonzero((counts := table.passage_count.take(self._rows)) > 1):
            self._rows, self._starts = runs(self._rows, np.maximum(counts, 1))
        self._session = table.session.take(first_rows)
        self._notes = (self._session == 0).nonzero()[0]  # With sources and summaries.
        asking = _LOOKUP_PRIOR if search.query.lookup else 1.0
        self._after_question = (table.traits.take(around[BEFORE]) & PassageTrait.ASKS > 0) * asking
        few = _FEW_MESSAGES / (table.messages + _FEW_MESSAGES)
        self._prior = (1 - few) * asking
        self._few = max(few, (1 - asking) / 2)
        # In a pasted page or dialogue, a "when" or a "yesterday" says little of what is wanted.
        self._cues = 1 - search.query.length

    def gates(self) -> Floats:
        """Return a row of ones, and then a row for each of `GATES`."""
        intent, cues = self._query.intent, self._cues
        words = self._by_record(np.add, self._table.length.take(self._rows)).sum(axis=0)
        usual = words / ((5 - self._absent.sum(axis=0)) * _SHORT_MESSAGE)
        of_query = [intent.several * cues, intent.advice * cues, intent.writing * cues, 1 - cues]
        gates = np.array([1.0, 0.0, *of_query])[:, None].repeat(len(usual), axis=1)
        gates[1] = 1 / (1 + usual * usual)
        return gates

    def extract(
        self, bm25: Bm25 | None, cosine: Cosine | None, anchors: Anchors | None
    ) -> tuple[Signals, Ints]:
        """Return the signals, and the row of each record's best passage."""
        signals, fit = Signals(), np.zeros(len(self._rows))
        unlikely = self._unlikely_speaker(bm25)
        if bm25:
            fit += (scores := bm25.score(self._rows))
            signals |= self._near("fts", scores, unlikely) | self._coverage(bm25)
        if cosine:
            fit += (cosines := cosine.score(self._rows) * self._query.vector_emphasis)
            signals |= self._near("vector", cosines, unlikely)
            signals["vector.few"] = (own := signals["vector"]) * self._few
            signals["vector.opening"] = self._opening(own, cosines)
        if bm25 and cosine:  # Meaning counts for most where no word is shared.
            signals["vector.alone"] = signals["vector"] * np.exp(-signals["fts"])
        passages = self._best_passages(fit)
        form = self._table.form.take(passages, axis=0).T * self._prior
        signals |= dict(zip(FORM, form, strict=True)) | self._date()
        signals[f"speaker.{'named' if self._query.names else self._query.intent.role}"] = (
            (1 - unlikely) if self._query.names else unlikely
        )
        traits = self._table.traits.take(passages)
        for want in self._query.intent.wants:
            signals[f"answer.{want}"] = (traits & _ANSWERS[want] > 0) * (self._prior * self._cues)
        if anchors:
            signals |= self._hop(anchors, passages, cosine, unlikely)
        return signals, passages

    def _near(self, family: str, scores: Floats, unlikely: Floats) -> Signals:
        """Return the score of each record, of its neighbours, and of the best of its session."""
        near = self._by_record(np.maximum, scores)
        own, asked = near[OWN], near[BEFORE] * self._after_question
        near = np.where(self._absent, _MISSING_NEIGHBOUR * own, near) * self._prior
        best = np.zeros(self._table.sessions + 1)
        np.maximum.at(best, self._session, own)
        session = (best.take(self._session) - own) * self._prior
        session[self._notes] = 0
        return {
            family: own,
            f"speaker.{family}": own * unlikely,
            f"context.{family}_earlier": near[EARLIER],
            f"context.{family}_asked": asked,
            f"context.{family}_after": near[AFTER],
            f"context.{family}_later": near[LATER],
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

    def _hop(
        self, anchors: Anchors, passages: Ints, cosine: Cosine | None, unlikely: Floats
    ) -> Signals:
        """Return how each record stands to the best matches: after one, or like one."""
        table, weights = self._table, anchors.weights * self._prior
        theirs = table.first_row.take(anchors.passages)
        distance = self._first_rows[:, None] - theirs
        together = (self._session[:, None] == table.session.take(theirs)) & (self._session > 0)[
            :, None
        ]
        follows = (together & (distance > 0)) * np.exp(np.abs(distance) / -_THREAD_ROWS)
        signals = {"hop.follows": (follows @ weights) * (1 - unlikely)}
        if cosine:
            alike = cosine.likeness(passages, anchors.passages)
            alike[distance == 0] = 0.5  # An anchor is no evidence for itself.
            signals["hop.alike"] = alike @ weights
            signals["hop.elsewhere"] = (alike * ~(together | (distance == 0))) @ weights
        return signals

    def _unlikely_speaker(self, bm25: Bm25 | None) -> Floats:
        names, unlikely = self._query.names, self._search.unlikely_speaker(self._first_rows)
        if not names:
            return unlikely * self._prior
        if bm25 and len(self._notes):  # A note is about those whom it names.
            terms = map(self._search.index.analyzer.term, names)
            unlikely[self._notes] = ~bm25.holds(terms, self._first_rows[self._notes])
        return unlikely

    def _date(self) -> Signals:
        table, times = self._table, self._search.times
        if not times:
            return {}
        late = times.days_late(table.at[self._first_rows])
        mentioning = table.first_row[self._search.index.postings.find(self._query.date_terms).row]
        mentioned = np.isin(self._first_rows, mentioning)
        # The dates in a request for advice are those of a plan, and not of what was said.
        cues = 0 if self._query.intent.advice else self._cues
        near = np.exp(-np.abs(late) / 7) * cues
        return {
            "date.within": (late == 0) * cues,
            "date.few": ((late == 0) | mentioned) * self._few,
            "date.soon_after": near * (late > 0),
            "date.soon_before": near * (late < 0) * self._prior,
            "date.mentioned": mentioned * cues,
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
