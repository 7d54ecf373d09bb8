"""Questions about when things were said."""

from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import InvalidInput, Memory, evaluate
from lossless_memory.recall.time import references
from tests.recall.helpers import say, texts
from tests.support import user

NOW = "2024-06-12T15:00"  # A Wednesday.
SITTINGS = {
    1: "2023-05-25T10:00",
    2: "2024-04-30T10:00",
    3: "2024-05-25T10:00",
    4: "2024-06-03T10:00",
    5: "2024-06-07T10:00",
    6: "2024-06-11T09:00",
    7: "2024-06-11T19:00",
    8: "2024-06-12T09:00",
    9: "2024-06-12T14:40",  # The one in which the questions are asked.
}


@pytest.fixture(scope="module")
def diary():
    with Memory.open("memory://", embedder=None) as memory:
        for number, start in SITTINGS.items():
            at = datetime.fromisoformat(start).replace(tzinfo=UTC)
            memory.conversation("chat").extend(
                user(
                    f"We talked of plums, {number} {n}", id=f"{number}:{n}", at=at + timedelta(0, n)
                )
                for n in range(30)
            )
        yield memory


def sittings(found):
    return {int(hit.record.external_id.partition(":")[0]) for hit in found}


@pytest.mark.parametrize(
    ("when", "wanted"),
    [
        ("on May 25th", {3}),
        ("on May twenty-fifth, 2023", {1}),
        ("from April 30 to June third", {2, 3, 4}),
        ("between the 3rd and the 7th of June", {4, 5}),
        ("June 3-7", {4, 5}),
        ("since June 11", {6, 7, 8, 9}),
        ("in April", {2}),
        ("last month", {3}),
        ("last week", {4, 5}),
        ("over the past week", {5, 6, 7, 8, 9}),
        ("in the last two days", {6, 7, 8, 9}),
        ("Friday", {5}),
        ("this Friday", {5}),
        ("last Friday", {5}),
        ("last fri", {5}),
        ("on Monday of last week", {4}),
        ("from Monday to Friday", {4, 5}),
        ("from Monday to Wednesday", {6, 7, 8, 9}),
        ("in May last year", {1}),
        ("last April", {2}),
        ("before yesterday", {1, 2, 3, 4, 5}),
        ("before May", {1, 2}),
        ("after June 7", {6, 7, 8, 9}),
        ("until last week", {1, 2, 3, 4, 5}),
        ("yesterday", {6, 7}),
        ("yesterday morning", {6}),
        ("last night", {7}),
        ("earlier today", {8}),
        ("eighteen days ago", {3}),
        ("17 days ago", {3}),
        ("last time", {8}),
        ("the last time we spoke", {8}),
        ("in our previous conversation", {8}),
        ("two chats ago", {7}),
        ("in the session before last", {7}),
        ("in our last three sessions", {6, 7, 8}),
        ("in our first conversation", {1}),
        ("the first time we talked", {1}),
        ("in our 4th sitting", {4}),
        ("in sessions 2 through 4", {2, 3, 4}),
        ("from the second to the third discussion", {2, 3}),
    ],
)
def test_the_hits_come_from_the_time_and_cover_it(diary, when, wanted):
    found = diary.recall(f"What did we discuss {when}?", as_of=NOW)
    assert (sittings(found), len(found)) == (wanted, 10)
    assert found[-1].score >= 0.6


def test_the_hits_are_spread_through_a_sitting(diary):
    found = diary.recall("Recap our first chat", as_of=NOW, k=5)
    assert {int(text.split()[-1]) // 10 for text in texts(found)} == {0, 1, 2}


def test_a_time_with_nothing_in_it_gives_nothing(diary):
    for when in ("on March 3rd", "in our fortieth session", "0 chats ago"):
        found = diary.recall(f"What did we talk about {when}?", as_of=NOW)
        assert (len(found), "Nothing was said" in found.suggestions[0]) == (0, True)


def test_with_a_subject_the_time_is_a_boost(diary):
    for when, wanted in {"two sessions ago": {7}, "on June third": {4}}.items():
        assert sittings(diary.recall(f"What did I say of plums {when}?", as_of=NOW, k=3)) == wanted


def test_what_was_stored_today_is_no_answer_to_every_question_about_today(memory):
    memory.memorize("To reset the boiler, hold the red button.")
    say(memory, "We got a beagle.", "The dentist is tonight at 7.")
    scores = {hit.text[:11]: hit.score for hit in memory.recall("am i going out tonight?")}
    assert scores.pop("The dentist") > 0.5 > max(scores.values())


def test_small_talk_that_names_a_day_is_no_such_question(diary):
    assert diary.recall("How are you today?", as_of=NOW).attempted.get("time") is None


def test_conversations_count_by_their_ids_where_there_are_several(memory):
    for day, name in enumerate("aabc", 1):
        say(memory, f"{name}{day}", conversation=name, at=f"2024-01-0{day}")
    say(memory, "What did we discuss two chats ago?", conversation="now")
    assert texts(memory.recall("What did we discuss two chats ago?")) == ["b3"]
    assert sorted(texts(memory.recall("What was our first conversation about?"))) == ["a1", "a2"]
    assert texts(memory.recall("What was our first session about?")) == ["a1"]


def test_the_time_zone_says_whose_days_they_are():
    config = {"recall": {"timezone": "America/Los_Angeles"}}
    with Memory.open("memory://", embedder=None, config=config) as memory:
        say(memory, "Friday there", at="2024-05-25T03:00Z")
        say(memory, "Saturday there", at="2024-05-26T03:00Z")
        assert texts(memory.recall("What did we discuss on May 25th?")) == ["Saturday there"]
        asked = memory.recall("What did we discuss yesterday?", as_of="2024-05-26T04:00Z")
        assert texts(asked) == ["Friday there"]
    with pytest.raises(InvalidInput, match="Europe/Lisbon"):
        Memory.open("memory://", embedder=None, config={"recall": {"timezone": "Lisbon"}})


def test_an_evaluation_asks_each_question_at_its_time(diary):
    question = {"question": "What did we say yesterday?", "evidence": ["4:0"]}
    assert evaluate(diary, [question | {"asked_at": "2024-06-04T12:00Z"}], k=30).recall == 1
    assert evaluate(diary, [question], k=30).recall == 0


WORDS = (
    "last past the our 0 9999 days years ago sessions to and between since february 29 31st monday"
)


@given(
    st.lists(st.sampled_from(WORDS.split()), max_size=8),
    st.dates(date(1, 1, 2), date(9999, 12, 30)),
)
def test_no_wording_or_day_raises(diary, words, today):
    query = f"What did we discuss {' '.join(words)}?"
    assert all(each.first <= each.last for each in references.read(query.lower(), today).periods)
    assert not diary.recall(query, as_of=today).errors


def test_a_date_counts_for_more_when_it_is_that_of_the_talk(memory):
    say(memory, "The boiler is leaking.", at="2024-05-02T10:00")
    [talk] = memory.recall("What did I say about the boiler on 2 May 2024?")
    [event] = memory.recall("Did the boiler leak on 2 May 2024?")
    assert talk.signals["date"] > event.signals["date"]
