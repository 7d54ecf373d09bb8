"""Answering a question about a time and no subject, such as "What did we discuss on Monday?"."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, best, distinct
from lossless_memory.recall.index.traits import MACHINERY, PassageTrait
from lossless_memory.recall.ranking.ranker import Ranking
from lossless_memory.recall.search import Search
from lossless_memory.recall.time import ranges
from lossless_memory.text.dates import Period

NAME = "time"
"""Its key in `Recall.attempted` and `Hit.signals`."""

_MOST_CONSIDERED = 4096
_FULL_LENGTH = 40  # Words. A longer message is no better as a sample.
_BEST_TOTAL, _LEAST_TOTAL = 2.0, 1.25  # Scores from 0.8 down to 0.6.


def overview(search: Search) -> tuple[Ints, Ranking]:
    """Return the first rows of messages that cover the time, in an order whose every start does."""
    table, rows = search.index.table, _said_then(search)
    if named := search.named_speakers:
        theirs = table.spoken_by(rows, named)
        rows = rows[theirs] if theirs.any() else rows
    rows = rows[table.text_key[rows] != search.query.text_key]
    rows = rows[np.sort(np.unique(table.text_key[rows], return_index=True)[1])]
    chosen = rows[list(_spread(search, rows))] if len(rows) else rows
    totals = _LEAST_TOTAL + (_BEST_TOTAL - _LEAST_TOTAL) / np.sqrt(np.arange(len(chosen)) + 1)
    return chosen, Ranking((NAME,), totals[None], totals)


def _said_then(search: Search) -> Ints:
    """Return the first rows of the messages of the time, or else of its notes and sources."""
    table, reference, now = search.index.table, search.query.time, search.now
    if reference.sittings and not reference.periods:
        return ranges.in_sittings(reference.sittings, table, search.allowed, now)
    messages = ranges.messages(table, search.allowed)
    others = np.flatnonzero(search.allowed & (table.start[: table.size] == 0))
    found = [_on_days(search, messages, period) for period in reference.periods]
    rows = distinct(np.concatenate(found))
    if not len(rows):
        return distinct(np.concatenate([_on_days(search, others, p) for p in reference.periods]))
    if "earlier" in reference.other_words:
        earlier = ~ranges.in_current_sitting(table, rows, ranges.number_sittings(table, rows), now)
        rows = rows[earlier] if earlier.any() else rows
    return rows


def _on_days(search: Search, rows: Ints, period: Period) -> Ints:
    """Return the rows of the likeliest reading of a period that has any."""
    reference, table = search.query.time, search.index.table
    readings = list(ranges.occurrences(period, ranges.years_of(table)))
    if reference.side:
        begun = (each for each in readings if each.first <= search.now.date())
        start, end = ranges.of_period(next(begun, period), search.now.tzinfo)
        edge = start if reference.side == "before" else end
        return rows[table.at[rows] >= edge if reference.side == "after" else table.at[rows] < edge]
    if period.first == period.last and not period.yearly:
        # "This Monday" may be the one that has passed, and "38 days ago" may be off by one.
        ahead = 0 < (period.first - search.now.date()).days < 7 and reference.weekday
        shifts = (-7,) if ahead else (-1, 1) if reference.rough else ()
        readings += [Period(day, day) for day in (period.first + timedelta(n) for n in shifts)]
    at = table.at[rows]
    for reading in readings:
        for hours in filter(None, (reference.hours, (0, 24))):
            start, end = ranges.of_period(reading, search.now.tzinfo, hours)
            inside = (at >= start) & (at < end)
            if inside.any():
                return rows[inside]
    return NO_ROWS


def _spread(search: Search, rows: Ints) -> Iterator[int]:
    """Yield positions of informative messages, each as far as can be from those before it."""
    table = search.index.table
    # Each sitting is one unit long, with a gap after it, so that a long one does not take all.
    numbers = ranges.number_sittings(table, rows)
    order = np.lexsort((table.at[rows], numbers))
    sizes = np.bincount(numbers)
    within = np.empty(len(rows))
    within[order] = np.arange(len(rows)) - (sizes.cumsum() - sizes)[numbers[order]]
    place = 3 * numbers + within / sizes[numbers]
    worth = _informative(search, rows)
    kept = best(np.arange(len(rows)), worth, _MOST_CONSIDERED)
    place, worth, distance = place[kept], worth[kept], np.full(len(kept), np.ptp(place) + 1)
    for _ in range(min(search.request.k, len(kept))):
        chosen = int((worth * distance).argmax())
        yield int(kept[chosen])
        distance = np.minimum(distance, np.abs(place - place[chosen]))


def _informative(search: Search, rows: Ints) -> Floats:
    """Prefer full sentences to greetings, and the user's own words to a reply or a tool's."""
    table = search.index.table
    traits, length = table.traits[rows], np.minimum(table.length[rows] + 1, _FULL_LENGTH)
    is_user = table.spoken_by(rows, table.speakers_by_role.get("user", ()))
    worth = length / _FULL_LENGTH * np.where(is_user, 1, 0.5)
    worth *= np.where(traits & (PassageTrait.NAME | PassageTrait.NUMBER), 1.2, 1)
    return np.asarray(np.where(traits & MACHINERY, worth / 100, worth))
