from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory.errors import InvalidInput
from lossless_memory.text.times import to_utc

DAY = datetime(2024, 1, 19, tzinfo=UTC)
MOMENT = datetime(2024, 1, 19, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling",
    [
        date(2024, 1, 19),
        *("2024-01-19", " 2024-1-19 ", "20240119", "2024/01/19", "2024.01.19", "19.01.2024"),
        *("19.1.2024", "19. 1. 2024", "19/01/2024", "1/19/2024", "19-01-2024", "19 Jan 2024"),
        *("January 19, 2024", "19th of january 2024", "19-JAN-2024", "Friday, 19 January 2024"),
    ],
)
def test_spellings_of_a_day(spelling):
    assert to_utc(spelling, "at") == DAY


@pytest.mark.parametrize(
    "spelling",
    [
        MOMENT.replace(tzinfo=None),
        MOMENT.astimezone(timezone(timedelta(hours=-5))),
        *(1705674600, 1705674600.0, 1705674600_000, 1705674600_000_000, 1705674600 * 10**9),
        *("1705674600", "1705674600.000", "1705674600000", "20240119143000"),
        *("2024-01-19T14:30:00Z", "2024-01-19t14:30:00z", "2024-01-19 14:30", "20240119T143000Z"),
        *("2024-01-19T15:30:00+01:00", "2024-01-19 09:30:00 -0500", "2024-01-19 14:30:00 UTC"),
        *("19.01.2024 14:30", "19.01.2024, 14:30:00", "19/01/2024T14:30:00Z", "1/19/2024 2:30 PM"),
        *("1/19/2024, 2:30:00\u202fPM", "Fri, 19 Jan 2024 14:30:00 GMT"),
        *("2:30 pm on 19 January, 2024", "2024-01-19 15:30 UTC+1", "2024-01-19 09:30 -0500 EST"),
        *("2024-01-19 14.30", "19.1.2024 14.30.00", "14:30 19.01.2024", "19 Jan 2024 2.30 pm"),
        "Fri Jan 19 2024 15:30:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_spellings_of_a_moment(spelling):
    read = to_utc(spelling, "at")
    assert (read, read.tzinfo) == (MOMENT, UTC)


def test_dots_put_the_day_first():
    assert to_utc("01.02.2024", "at") == datetime(2024, 2, 1, tzinfo=UTC)


def test_milliseconds_are_exact_even_where_they_look_like_a_date():
    assert to_utc("1701011230123", "at") == datetime(2023, 11, 26, 15, 7, 10, 123000, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling",
    [
        *("01/02/2024", "1-2-2024 10:00", "19.01.24", "24/01/19", "2024-01-19 14:30 CST"),
        *(20240119, 2024),
    ],
)
def test_an_ambiguous_time_is_never_guessed(spelling):
    with pytest.raises(InvalidInput, match=r"^since is ambiguous.*Write it as"):
        to_utc(spelling, "since")


@pytest.mark.parametrize(
    "value",
    [
        *("", "soon", "2024", "2024-01", "May 2024", "19 January", "14:30", "Friday", "45310"),
        *("2024-19-01", "01.19.2024", "30.02.2024", "1 2 2024", "19 Jan 24", "Friday May 2024"),
        *("19 Jan 24 10:00 -0500", "2024-01-19+01:00", "0001-01-01T00:00+10:00"),
        *("2024-01-19T12:00:00 01:00", "2024-01-19 3pm 4pm"),
        *(True, None, [], float("nan"), float("inf"), 1e30),
        pytest.param(10**5000, id="huge"),
    ],
)
def test_what_is_no_whole_time_is_refused(value):
    with pytest.raises(InvalidInput, match=r"^since is "):
        to_utc(value, "since")


@given(
    st.datetimes(datetime(1000, 1, 1), datetime(9000, 1, 1)),  # noqa: DTZ001
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"]),
)
def test_a_written_time_is_read_right_or_called_ambiguous(moment, day):
    written = moment.strftime(f"{day} %H:%M:%S.%f")
    if day.endswith("/%Y") and moment.month != moment.day <= 12:
        with pytest.raises(InvalidInput, match="ambiguous"):
            to_utc(written, "at")
    else:
        assert to_utc(written, "at") == moment.replace(tzinfo=UTC)


TOKENS = ["2024", "19", "01", "0", "99", "1e400", "٣", "²", "Jan", "Fri", "pm", "UTC", "EST", "h"]
TOKENS += ["nan", "inf", "9" * 20, *"TZ-+/.:, ()\0\ud83d"]


@settings(max_examples=500)
@given(
    st.text()
    | st.integers()
    | st.floats()
    | st.builds(
        str.__add__,
        st.sampled_from(["", "19.01.2024 ", "19 Jan 2024 10:00 "]),
        st.lists(st.sampled_from(TOKENS), max_size=10).map("".join),
    )
)
def test_only_our_own_error_comes_out(value):
    try:
        read = to_utc(value, "at")
    except InvalidInput:
        return
    assert read.tzinfo is UTC
