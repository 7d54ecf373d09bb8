"""What the ranker knows of each candidate.

A message rarely holds its own subject, so several signals are about what was said around it. Each
signal is here because it helps on data sets that are left out of the fit: see `--ablate` in
`benchmarks.quality.fit`.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.excerpts import MEANING_WEIGHT
from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.passage_table import (
    AFTER,
    BEFORE,
    EARLIER,
    FORM,
    MESSAGE,
    OWN,
    Passages,
)
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.ranking.second_hop import Anchors
from lossless_memory.recall.retrievers.related_words import RelatedWords
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

Signals: TypeAlias = dict[str, NDArray[Any]]
"""Each name begins with its family, such as `fts` or `date`, and has a value for each candidate."""

_ANSWERS = {
    "time": PassageTrait.TIME,
    "number": PassageTrait.NUMBER,
    "name": PassageTrait.NAME,
    "money": PassageTrait.MONEY,
    "error": PassageTrait.FAILURE,
    "command": PassageTrait.TOOL_CALL,
    "taste": PassageTrait.TASTE,
}
_SHORT_MESSAGE = 50  # Words.
_SMALL_SCOPE = 30  # Messages.
_KEYWORD_PRIOR = 0.2
_MISSING_REPLY = 0.6  # The share of a record's own match that stands in for its reply's.
_DAYS_NEAR = 7


class FeatureExtractor:
    """Measures the records at `first_rows`. `passages` has the row of each one's best passage.

    Priors, such as a message's length or its neighbours, help to choose among many messages. In a
    small scope, and for bare keywords, they are turned down, and the match itself decides.
    """

    def __init__(
        self, search: Search, first_rows: Ints, bm25: Bm25 | None, cosine: Cosine | None
    ) -> None:
        self._search, self._query, self._table = search, search.query, search.index.table
        self._first_rows, self._bm25, self._cosine = first_rows, bm25, cosine
        self._neighbours = self._table.neighbours.take(first_rows, axis=0).T
        self._window = Passages(self._table, self._neighbours.ravel())
        self._own = Passages(self._table, first_rows)
        self._session = self._table.session.take(first_rows)

        smallness = _SMALL_SCOPE / (self._table.messages + _SMALL_SCOPE)
        sentence_weight = _KEYWORD_PRIOR if self._query.lookup else 1.0
        self._prior_weight = (1 - smallness) * sentence_weight
        self._small_scope_weight = max(smallness, (1 - sentence_weight) / 2)
        self._shortness = self._measure_shortness()
        # In a pasted page or dialogue, a "when" or a "yesterday" says little of what is wanted.
        self._query_cue_weight = 1 - self._query.length
        self._sentence_weight = sentence_weight

        nothing = np.zeros(len(self._own.rows))
        self._words = bm25.score(self._own.rows) if bm25 else nothing
        self._meanings = cosine.score_all(self._own) if cosine else nothing
        self.passages = self._own.best(self._words + MEANING_WEIGHT * self._meanings)

    def extract(self, anchors: Anchors | None, related: RelatedWords | None) -> Signals:
        signals = Signals()
        if self._bm25:
            signals |= self._word_match(self._bm25) | self._coverage(self._bm25)
        if self._cosine:
            signals |= self._meaning_match(self._cosine, signals.get("fts"))
        if related:
            signals |= self._related_words(related)
        unlikely = self._unlikely_speaker()
        signals |= self._speaker(unlikely) | self._form() | self._date()
        if anchors:
            signals |= self._second_hop(anchors, unlikely)
        return signals

    def _measure_shortness(self) -> Floats:
        """Return nearly 1 where the messages around are short, and nearly 0 where they are long."""
        lengths = self._table.length.take(self._window.rows)
        words = self._around(np.add, lengths).sum(axis=0)
        usual = words / ((self._neighbours > 0).sum(axis=0) * _SHORT_MESSAGE)
        return np.asarray(1 / (1 + usual * usual))

    def _word_match(self, bm25: Bm25) -> Signals:
        """Score the words of a record, of the question that it answers, and of its session."""
        near = self._around(np.maximum, bm25.score(self._window.rows))
        own = near[OWN]
        after_question = self._table.traits.take(self._neighbours[BEFORE]) & PassageTrait.ASKS > 0
        asked = near[BEFORE] * after_question * self._sentence_weight
        return {
            "fts": own,
            "fts.short": own * self._shortness,
            "fts.long_query": own * self._query.length,
            "fts.throughout": self._own.mean(self._words),
            "context.fts_asked": asked * self._shortness,
            "context.fts_session": self._best_of_session(own) * self._shortness,
            "context.fts_reply": self._of_reply(near[AFTER], own),
        }

    def _coverage(self, bm25: Bm25) -> Signals:
        """Measure how much of the query a record holds: alone, first, and with its neighbours."""
        held = self._around(np.bitwise_or, bm25.held.take(self._window.rows))
        new_here = held[OWN] & ~(held[EARLIER] | held[BEFORE])
        in_window = np.bitwise_or.reduce(held)
        own, fresh, window = bm25.coverage(np.array([held[OWN], new_here, in_window]))
        # With the priors turned down, the record's own share stands in for the other two.
        stand_in = own * (1 - self._prior_weight)
        window = window * self._prior_weight + stand_in
        complete = np.square(np.square(own))
        return {
            "fts.complete": complete,
            "fts.small_scope": complete * (1 - self._prior_weight),
            "fts.fresh": fresh * self._prior_weight + stand_in,
            "context.window": window * self._shortness,
        }

    def _meaning_match(self, cosine: Cosine, word_match: Floats | None) -> Signals:
        """Score the meaning of a record, of the start of its reply, and of its session."""
        own = self._own.combine(np.maximum, self._meanings)
        reply = cosine.score(self._neighbours[AFTER])
        signals = {
            "vector": own,
            "vector.small_scope": own * self._small_scope_weight,
            "context.vector_reply": self._of_reply(reply, own),
            "context.vector_session": self._best_of_session(own) * self._shortness,
        }
        if word_match is not None:  # Meaning counts for most where no word is shared.
            signals["vector.alone"] = own * np.exp(-word_match)
        if self._query.intent.advice:
            signals["vector.advice"] = own * self._query_cue_weight
        return signals

    def _related_words(self, related: RelatedWords) -> Signals:
        near = self._around(np.maximum, related.scores.take(self._window.rows)) * self._prior_weight
        return {"related": near[OWN], "related.around": near.mean(axis=0)}

    def _unlikely_speaker(self) -> Floats:
        """Return, from 0 to 1, how surely each record is by someone other than the one meant."""
        unlikely = self._search.unlikely_speaker(self._first_rows)
        if not self._query.names:
            return unlikely * self._prior_weight
        is_note = self._session == 0
        if self._bm25 and is_note.any():  # A note is about those whom it names.
            names = map(self._search.index.analyzer.term, self._query.names)
            unlikely[is_note] = ~self._bm25.holds(names, self._first_rows[is_note])
        return unlikely

    def _speaker(self, unlikely: Floats) -> Signals:
        intent = self._query.intent
        if self._query.names:
            return {"speaker.not_named": unlikely}
        signals = {f"speaker.not_{intent.role}": unlikely}
        if intent.advice:
            signals["speaker.advice"] = unlikely * self._query_cue_weight
        return signals

    def _form(self) -> Signals:
        """Describe each passage whatever the query, and say if it has the kind of thing asked."""
        form = self._table.form.take(self.passages, axis=0).T * self._prior_weight
        signals = Signals(zip(FORM, form, strict=True))
        traits = self._table.traits.take(self.passages)
        weight = self._prior_weight * self._query_cue_weight
        for want in self._query.intent.wants:
            signals[f"answer.{want}"] = (traits & _ANSWERS[want] > 0) * weight
        return signals

    def _date(self) -> Signals:
        """Say how each record stands to the times that the query names."""
        table, times = self._table, self._search.times
        if not times:
            return {}
        days_late = times.days_late(table.at[self._first_rows])
        mentions = self._search.index.postings.find(self._query.date_terms).row
        mentioned = np.isin(self._first_rows, table.first_row[mentions])
        # The dates in a request for advice are those of a plan, and not of what was said.
        weight = 0 if self._query.intent.advice else self._query_cue_weight
        stored_then = days_late == 0
        is_about = stored_then | mentioned
        if self._query.intent.looks_ahead:  # Little of what was stored today is about tonight.
            stored_then &= table.category.take(self._first_rows) == MESSAGE
            is_about = mentioned
        within = stored_then * weight
        near = np.exp(-np.abs(days_late) / _DAYS_NEAR) * weight
        return {
            "date.within": within,
            "date.of_talk": within * self._query.intent.about_talk,
            "date.small_scope": is_about * self._small_scope_weight,
            "date.soon_after": near * (days_late > 0),
            "date.soon_before": near * (days_late < 0) * self._prior_weight,
            "date.mentioned": mentioned * weight,
        }

    def _second_hop(self, anchors: Anchors, unlikely: Floats) -> Signals:
        """Say how each record stands to the best matches: after one, or like them."""
        follows = anchors.followed_by(self._first_rows) * (1 - unlikely) * self._prior_weight
        signals: Signals = {"hop.follows": follows}
        if self._query.intent.writing:
            signals["hop.thread"] = follows * self._query_cue_weight
        if self._cosine:
            signals["hop.alike"] = (
                anchors.likeness(self._cosine, self.passages) * self._prior_weight
            )
        return signals

    def _of_reply(self, reply: Floats, own: Floats) -> Floats:
        """Credit a user's message with its reply's match, since the reply names its subject."""
        reply = np.where(self._neighbours[AFTER] > 0, reply, _MISSING_REPLY * own)
        return reply * self._prior_weight * ~self._table.by_assistant(self._first_rows)

    def _best_of_session(self, own: Floats) -> Floats:
        """Return the best match in each record's session. A note has only its own."""
        best = np.zeros(self._table.sessions + 1)
        np.maximum.at(best, self._session, own)
        gain = (best.take(self._session) - own) * (self._session > 0)
        return np.asarray(own + gain * self._prior_weight)

    def _around(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Combine each record's values in the window. The result has a row for each neighbour."""
        return self._window.combine(combine, values).reshape(self._neighbours.shape)
