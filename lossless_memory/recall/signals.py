"""What the ranker knows of each candidate.

A message rarely holds its own subject, so many signals are about what was said around it.
"""

from collections.abc import Sequence
from datetime import date
from typing import TypeAlias

import numpy as np

from lossless_memory.recall.arrays import Floats, Ints, Mask, distinct, runs
from lossless_memory.recall.batch import Trait
from lossless_memory.recall.dates import Period
from lossless_memory.recall.index import Index
from lossless_memory.recall.matches import MeaningMatch, WordMatch, saturate
from lossless_memory.recall.question import Question
from lossless_memory.recall.table import DAY, MESSAGE

Signals: TypeAlias = dict[str, Floats | Mask]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

_EPOCH = date(1970, 1, 1).toordinal()
_EARLIER, _BEFORE, _OWN, _AFTER, _LATER = range(5)
_ANSWERS = {"time": Trait.TIME, "number": Trait.NUMBER, "name": Trait.NAME}
# What a note or a source is taken to have around it, as a share of its own match.
_LONE_SHARE = 0.4
# What is true of answers on average helps among many messages. Among a few, and for bare keywords,
# the match itself should decide, which is what the signals called `few` see to.
_FEW_MESSAGES, _LOOKUP_TRUST = 30, 0.2


class Measurer:
    """Measures the records at `leads`, each in the middle of five neighbouring messages."""

    def __init__(self, index: Index, question: Question, leads: Ints) -> None:
        self._index, self._question, self._leads = index, question, leads
        self._table = table = index.table
        before, after = table.before[leads], table.after[leads]
        around = np.array([table.before[before], before, leads, after, table.after[after]])
        self._members = distinct(around)
        self._places = self._members.searchsorted(around)
        self._rows, self._starts = runs(self._members, np.maximum(table.span[self._members], 1))
        self._sittings = distinct(table.sitting[leads])
        self._sitting = self._sittings.searchsorted(table.sitting[leads])
        self._lone = table.sort[leads] != MESSAGE
        self._prompted = table.traits[before] & Trait.ASKS > 0
        messages = table.messages
        self._trust = (
            messages / (messages + _FEW_MESSAGES) * (_LOOKUP_TRUST if question.lookup else 1)
        )

    def measure(
        self, words: WordMatch | None, meaning: MeaningMatch | None
    ) -> tuple[Signals, Ints]:
        """Return the signals, and the row of each record's best passage."""
        signals, fit = Signals(), np.zeros(len(self._rows))
        if words:
            fit += (scores := words.scores[self._rows])
            signals |= self._near("fts", scores) | self._pooled(words)
        if meaning:
            fit += (cosines := meaning.cosines(self._rows))
            signals |= self._near("vector", cosines)
            opening = cosines[self._starts[self._places[_OWN]]]
            signals["vector.few"] = signals["vector"] * (1 - self._trust)
            signals["vector.opening"] = np.where(self._lone, signals["vector"], opening)
        if words and meaning:  # Meaning counts for most where no word is shared.
            signals["vector.alone"] = signals["vector"] * np.exp(-signals["fts"])
        passages = self._best_passages(fit)
        traits = self._table.traits[passages]
        signals |= self._speaker() | self._date() | self._form(traits)
        for want in self._question.wants:
            signals[f"answer.{want}"] = (traits & _ANSWERS[want] > 0) * self._trust
        return signals, passages

    def _near(self, family: str, scores: Floats) -> Signals:
        """Return the score of each record, of its neighbours, and of the best of its sitting."""
        near = np.maximum.reduceat(scores, self._starts)[self._places]
        own = near[_OWN].copy()
        near[:, self._lone] = _LONE_SHARE * own[self._lone]
        near *= self._trust
        best = np.zeros(len(self._sittings), own.dtype)
        np.maximum.at(best, self._sitting, own)
        return {
            family: own,
            f"context.{family}_earlier": near[_EARLIER],
            f"context.{family}_asked": near[_BEFORE] * self._prompted,
            f"context.{family}_after": near[_AFTER],
            f"context.{family}_sitting": self._shared(best[self._sitting], own),
        }

    def _pooled(self, words: WordMatch) -> Signals:
        """Return how much of the question larger texts hold: from the record to its sitting."""
        table, weights, shares = self._table, words.weights, words.weights**2
        counts = words.counts(table.lead, self._members)[self._places]
        own, before = counts[_OWN] > 0, counts[_EARLIER] + counts[_BEFORE] > 0
        held, window = own @ weights, counts.sum(axis=0)
        complete = (own @ shares) ** 4
        usual = max(table.terms[MESSAGE], 1) / max(table.sittings, 1)
        lengths = table.sitting_length[self._sittings, None] / usual
        sitting = saturate(words.counts(table.sitting, self._sittings), lengths) @ weights
        return {
            "fts.complete": complete,
            "fts.few": complete * (1 - self._trust),
            "fts.fresh": (own > before) @ weights * self._trust,
            "context.lead_up": self._shared((own | before) @ weights, held),
            "context.window": self._shared(saturate(window, 1.0) @ weights, held),
            "context.sitting": self._shared(sitting[self._sitting], held),
        }

    def _shared(self, pooled: Floats, own: Floats) -> Floats:
        """Return a larger text's match as far as it is trusted, and the record's for the rest."""
        return np.asarray(own + (pooled - own) * np.where(self._lone, 0, self._trust))

    def _speaker(self) -> Signals:
        table, question = self._table, self._question
        if question.names:
            speakers = set().union(*(table.named[name] for name in question.names))
            return {"speaker.named": table.spoken_by(self._leads, speakers) | self._lone}
        likely = table.spoken_by(self._leads, table.roles.get(question.role, ())) | self._lone
        return {"speaker.role": (likely - 1.0) * self._trust}

    def _date(self) -> Signals:
        table, question = self._table, self._question
        if not question.periods:
            return {}
        late = days_late(table.at[self._leads], question.periods)
        mentioning = table.lead[self._index.postings.find(question.date_terms).row]
        return {
            "date.within": late == 0,
            "date.soon_after": np.exp(-np.abs(late) / 7) * (late > 0),
            "date.mentioned": np.isin(self._leads, mentioning),
        }

    def _form(self, traits: Ints) -> Signals:
        table, leads = self._table, self._leads
        said = ~self._lone * self._trust
        return {
            "form.brief": np.log(np.minimum(table.length[leads] + 3, 25) / 25) * -said,
            "form.long": np.log(np.minimum(table.span[leads], 6)) * said,
            "form.asks": (traits & Trait.ASKS > 0) * said,
            "form.impersonal": (traits & Trait.PERSONAL == 0) * said,
            "form.opens": (table.before[leads] == 0) * said,
        }

    def _best_passages(self, fit: Floats) -> Ints:
        if len(fit) == len(self._members):
            return self._leads
        owners = np.repeat(np.arange(len(self._members)), np.diff(self._starts, append=len(fit)))
        tops = np.flatnonzero(fit == np.maximum.reduceat(fit, self._starts)[owners])
        return self._rows[tops[tops.searchsorted(self._starts[self._places[_OWN]])]]


def days_late(at: Ints, periods: Sequence[Period]) -> Ints:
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
