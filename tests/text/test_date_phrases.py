"""The index, a query and `period=` give a phrase the same days."""

from datetime import UTC, date, datetime, timedelta

import pytest

from lossless_memory import InvalidInput
from lossless_memory.recall.time import references
from lossless_memory.synthesis import time_window
from lossless_memory.text import dates

NOW = datetime(2026, 3, 11, 15, tzinfo=UTC)


def window(phrase):
    since, until = time_window.period(phrase, NOW, UTC)
    return since.date(), until.date() - timedelta(1)


def days(first, last):
    return date.fromisoformat(first), date.fromisoformat(last)


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("past week", "2026-03-04", "2026-03-11"),
        ("last week", "2026-03-02", "2026-03-08"),
        ("last 2 months", "2026-01-08", "2026-03-11"),
        ("the last three days", "2026-03-08", "2026-03-11"),
        ("last friday", "2026-03-06", "2026-03-06"),
        ("several days ago", "2026-03-06", "2026-03-06"),
        ("last tues", "2026-03-10", "2026-03-10"),
        ("tuesday of last week", "2026-03-03", "2026-03-03"),
        ("next week on friday", "2026-03-20", "2026-03-20"),
        ("a year ago today", "2025-03-11", "2025-03-11"),
        ("two weeks from now", "2026-03-25", "2026-03-25"),
        ("last march", "2025-03-01", "2025-03-31"),
        ("next june", "2026-06-01", "2026-06-30"),
        ("february last year", "2025-02-01", "2025-02-28"),
        ("3rd of may last year", "2025-05-03", "2025-05-03"),
        ("2026-02-14", "2026-02-14", "2026-02-14"),
        ("january 2025", "2025-01-01", "2025-01-31"),
    ],
)
def test_a_phrase_has_one_meaning(phrase, first, last):
    [(_, indexed)] = dates.find(f"it rained {phrase}.", NOW.date())
    [asked] = references.read(f"did it rain {phrase}?", NOW.date()).periods
    assert indexed[:2] == asked[:2] == window(phrase) == days(first, last)


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("Since Monday", "2026-03-09", "2026-03-11"),
        ("from 3 March to 5 March", "2026-03-03", "2026-03-05"),
        ("over the weekend", "2026-03-07", "2026-03-08"),
        ("June", "2025-06-01", "2025-06-30"),
        ("last_30_days", "2026-02-09", "2026-03-11"),
    ],
)
def test_a_period_may_be_a_span_or_lack_its_year(phrase, first, last):
    assert window(phrase) == days(first, last)


@pytest.mark.parametrize("phrase", ["03/04/2026", "before last week", "today and monday", "soon"])
def test_a_period_that_is_unclear_is_refused(phrase):
    with pytest.raises(InvalidInput, match="one span of time"):
        window(phrase)
