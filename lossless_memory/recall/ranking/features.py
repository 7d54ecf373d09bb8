"""What the ranker knows of each candidate.

A message rarely holds its own subject, so many signals are about what was said around it.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Floats, Ints, Mask, runs
from lossless_memory.recall.index.passage_table import AFTER, BEFORE, DAY, EARLIER, FORM, LATER, OWN
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.index.segment_format import Trait
from lossless_memory.recall.parsed_query import Question
from lossless_memory.recall.retrievers.builtin import MeaningMatch, WordMatch
from lossless_memory.text.dates import Period

Signals: TypeAlias = dict[str, NDArray[Any]]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

_EPOCH = date(1970, 1, 1).toordinal()
_ANSWERS = {"time": Trait.TIME, "number": Trait.NUMBER, "name": Trait.NAME}
# What a note or a source is taken to have around it, as a share of its own match.
_LONE_SHARE = 0.4
# What is true of answers on average helps among many messages. Among a few, and for bare keywords,
# the match itself should decide, which is what the signals called `few` see to.
_FEW_MESSAGES, _LOOKUP_TRUST = 30, 0.2

_S = TypeVar("_S", bound=np.generic)


class Measurer:
    """Measures the records at `first_rows`, each in the middle of five neighbouring messages."""

    def __init__(self, index: ScopeIndex, question: Question, first_rows: Ints) -> None:
        self._index, self._question, self._leads = index, question, first_rows
        self._table = table = index.table
        around = table.neighbours.take(first_rows, axis=0).T
        self._rows: Ints = around.ravel()
        self._starts: Ints | None = None
        if np.count_nonzero((spans := table.passage_count.take(self._rows)) > 1):
            self._rows, self._starts = runs(self._rows, np.maximum(spans, 1))
        self._session = table.session.take(first_rows)
        self._lone = (self._session == 0).nonzero()[0]
        asking = _LOOKUP_TRUST if question.lookup else 1.0
        self._prompted = (table.traits.take(around[BEFORE]) & Trait.ASKS > 0) * asking
        few = _FEW_MESSAGES / (table.messages + _FEW_MESSAGES)
        self._trust = (1 - few) * asking
        self._few = max(few, (1 - asking) / 2)

    def measure(
        self, words: WordMatch | None, meaning: MeaningMatch | None
    ) -> tuple[Signals, Ints]:
        """Return the signals, and the row of each record's best passage."""
        signals, fit = Signals(), np.zeros(len(self._rows))
        if words:
            fit += (scores := words.scores.take(self._rows))
            signals |= self._near("fts", scores) | self._coverage(words)
        if meaning:
            fit += (cosines := meaning.cosines(self._rows))
            signals |= self._near("vector", cosines)
            signals["vector.few"] = (own := signals["vector"]) * self._few
            signals["vector.opening"] = self._opening(own, cosines)
        if words and meaning:  # Meaning counts for most where no word is shared.
            signals["vector.alone"] = signals["vector"] * np.exp(-signals["fts"])
        passages = self._best_passages(fit)
        form = self._table.form.take(passages, axis=0).T * self._trust
        signals |= dict(zip(FORM, form, strict=True)) | self._speaker(words) | self._date()
        for want in self._question.wants:
            holds = self._table.traits.take(passages) & _ANSWERS[want] > 0
            signals[f"answer.{want}"] = holds * self._trust
        return signals, passages

    def _near(self, family: str, scores: Floats) -> Signals:
        """Return the score of each record, of its neighbours, and of the best of its session."""
        near = self._by_record(np.maximum, scores)
        own, asked, near = near[OWN], near[BEFORE] * self._prompted, near * self._trust
        best = np.zeros(self._table.sessions + 1)
        np.maximum.at(best, self._session, own)
        session = (best.take(self._session) - own) * self._trust
        if len(self._lone):
            near[:, self._lone], session[self._lone] = _LONE_SHARE * near[OWN, self._lone], 0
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
        opening[self._lone] = own[self._lone]
        return np.asarray(opening)

    def _coverage(self, words: WordMatch) -> Signals:
        """Return how much of the question each record holds, alone and with its neighbours."""
        held = self._by_record(np.bitwise_or, words.held.take(self._rows))
        own, before = held[OWN], held[EARLIER] | held[BEFORE]
        lead_up = own | before
        window = lead_up | held[AFTER] | held[LATER]
        terms = words.unpack(np.array([own, own & ~before, lead_up, window]))
        covered = terms @ words.weights
        covered = covered * self._trust + covered[0] * (1 - self._trust)
        complete = np.square(np.square(terms[0] @ np.square(words.weights)))
        return {
            "fts.complete": complete,
            "fts.few": complete * (1 - self._trust),
            "fts.fresh": covered[1],
            "context.lead_up": covered[2],
            "context.window": covered[3],
        }

    def _speaker(self, words: WordMatch | None) -> Signals:
        table, question = self._table, self._question
        named = [speaker for name in question.names for speaker in table.speakers_by_word[name]]
        likely = table.spoken_by(
            self._leads, named or table.speakers_by_role.get(question.role, ())
        )
        likely[self._lone] = True
        if named and words and len(self._lone):  # A note is about those whom it names.
            likely[self._lone] = words.holds(
                map(self._index.analyzer.term, question.names), self._leads[self._lone]
            )
        return {"speaker.named": likely} if named else {"speaker.role": ~likely * -self._trust}

    def _date(self) -> Signals:
        table, question = self._table, self._question
        if not question.periods:
            return {}
        late = _days_late(table.at[self._leads], question.periods)
        mentioning = table.first_row[self._index.postings.find(question.date_terms).row]
        mentioned = np.isin(self._leads, mentioning)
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
            return self._leads
        highest = np.repeat(np.maximum.reduceat(fit, starts), np.diff(starts, append=len(fit)))
        tops = (fit == highest).nonzero()[0]
        return np.asarray(self._rows[tops[tops.searchsorted(starts.reshape(5, -1)[OWN])]])


def during(at: Ints, periods: Sequence[Period]) -> Mask:
    """Return which times lie in a period. A run of times from one day is judged once."""
    days = at // DAY
    starts = np.flatnonzero(np.concatenate([[True], days[1:] != days[:-1]]))
    return np.repeat(_days_late(at[starts], periods) == 0, np.diff(starts, append=len(at)))


def _days_late(at: Ints, periods: Sequence[Period]) -> Ints:
    """Return how many days after the nearest period each time lies: below 0 if it is before."""
    days = at // DAY + _EPOCH
    nearest = np.full(len(days), 10**7)
    for first, last, yearly in periods:
        since = days - first.toordinal()
        if yearly:
            since = np.rint((since + 183) % 365.25 - 183).astype(int)
        late = since - since.clip(0, (last - first).days)
        nearest = np.where(np.abs(late) < np.abs(nearest), late, nearest)
    return nearest
