"""What the ranker knows of each candidate.

A message rarely holds its own subject, so most signals are about what was said around it.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, TypeAlias

import numpy as np

from lossless_memory.recall import batch
from lossless_memory.recall.arrays import Floats, Ints, Mask, distinct, runs
from lossless_memory.recall.dates import Period
from lossless_memory.recall.index import Index
from lossless_memory.recall.matches import MeaningMatch, WordMatch, saturate
from lossless_memory.recall.question import Question
from lossless_memory.recall.table import DAY, MESSAGE, Table

Signals: TypeAlias = dict[str, Floats | Mask]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

_EPOCH = date(1970, 1, 1).toordinal()
_EARLIER, _BEFORE, _OWN, _AFTER, _LATER = range(5)
# What a note or a source is taken to have around it, as a share of its own match.
_LONE_SHARE = 0.4


class Measured(NamedTuple):
    signals: Signals
    passages: Ints
    """The row of each candidate's best passage."""


def measure(
    index: Index,
    question: Question,
    leads: Ints,
    words: WordMatch | None,
    meaning: MeaningMatch | None,
) -> Measured:
    table = index.table
    before, after = table.before[leads], table.after[leads]
    around = np.stack([table.before[before], before, leads, after, table.after[after]])
    members = distinct(around)
    places = members.searchsorted(around)
    rows, starts = runs(members, np.maximum(table.span[members], 1))
    lone = table.sort[leads] != MESSAGE
    prompted = table.traits[before] & batch.ASKS > 0
    signals: Signals = {}
    fit = np.zeros(len(rows))
    for family, scores in (
        ("fts", words and words.scores[rows]),
        ("vector", meaning and meaning.cosines(rows)),
    ):
        if scores is not None:
            fit += scores
            near = np.maximum.reduceat(scores, starts)[places]
            signals |= _neighbourly(family, near, prompted, lone)
    if words:
        signals |= _pooled(table, words, members, places, lone)
    signals |= _of_speaker(table, question, leads, lone)
    signals |= _of_date(index, question, leads)
    signals |= _of_form(table, leads, lone)
    passages = _best_passages(leads, table.span[leads], fit, starts[places[_OWN]])
    return Measured(signals, passages)


def _neighbourly(family: str, near: Floats, prompted: Mask, lone: Mask) -> Signals:
    own = near[_OWN].copy()
    near[:, lone] = _LONE_SHARE * own[lone]
    return {
        family: own,
        f"context.{family}_earlier": near[_EARLIER],
        f"context.{family}_before": near[_BEFORE],
        f"context.{family}_asked": near[_BEFORE] * prompted,
        f"context.{family}_after": near[_AFTER],
        f"context.{family}_later": near[_LATER],
    }


def _pooled(table: Table, words: WordMatch, members: Ints, places: Ints, lone: Mask) -> Signals:
    """Return BM25 of larger texts: the whole record, the five around it, and its sitting."""
    counts = words.counts(table.lead, members)[places]
    own, window = counts[_OWN], counts.sum(axis=0)
    sitting = table.sitting[members[places[_OWN]]]
    sittings = distinct(sitting)
    usual = max(table.terms[MESSAGE], 1) / max(table.sittings, 1)
    lengths = table.sitting_length[sittings, None] / usual
    whole = saturate(words.counts(table.sitting, sittings), lengths) @ words.weights
    held = (own > 0) @ words.weights
    return {
        "fts.held": held,
        "context.window": saturate(window, 1.0) @ words.weights,
        "context.sitting": np.where(lone, held, whole[sittings.searchsorted(sitting)]),
    }


def _of_speaker(table: Table, question: Question, leads: Ints, lone: Mask) -> Signals:
    if question.names:
        speakers = set().union(*(table.named[name] for name in question.names))
        return {"speaker.named": table.spoken_by(leads, speakers) | lone}
    if question.first_person:
        return {"speaker.user": table.spoken_by(leads, table.roles["user"]) | lone}
    return {}


def _of_date(index: Index, question: Question, leads: Ints) -> Signals:
    table, signals = index.table, Signals()
    if question.asks_when:
        signals["date.told"] = table.traits[leads] & batch.DATED > 0
    if question.periods:
        late = days_late(table.at[leads], question.periods)
        signals["date.within"] = late == 0
        signals["date.soon_after"] = np.exp(-np.abs(late) / 7) * (late > 0)
        signals["date.mentioned"] = np.isin(
            leads, table.lead[index.postings.find(question.date_terms).row]
        )
    return signals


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


def _of_form(table: Table, leads: Ints, lone: Mask) -> Signals:
    traits = table.traits[leads]
    return {
        "form.length": np.where(lone, 0, np.log((np.minimum(table.length[leads], 60) + 3) / 30)),
        "form.asks": traits & batch.ASKS > 0,
        "form.personal": (traits & batch.PERSONAL > 0) | lone,
        "form.opens": (table.before[leads] == 0) & ~lone,
    }


def _best_passages(leads: Ints, spans: Ints, fit: Floats, starts: Ints) -> Ints:
    passages = leads.copy()
    for n in np.flatnonzero(spans > 1).tolist():
        passages[n] += fit[starts[n] : starts[n] + spans[n]].argmax()
    return passages
