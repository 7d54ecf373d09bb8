"""What holds now comes before what it replaced."""

import pytest

from tests.recall.helpers import say, texts
from tests.support import chatter

OLD, NEW = "My phone number is 555-0101.", "My phone number is 555-0199."


@pytest.fixture
def moved(either):
    say(either, NEW, conversation="b", at="2025-09-10")  # Time decides, not the order of arrival.
    say(either, OLD, conversation="a", at="2024-01-10")
    return either


def test_the_later_statement_leads_unless_the_past_is_asked_for(moved):
    assert texts(moved.recall("What is my phone number?")) == [NEW, OLD]
    assert texts(moved.recall("What is my phone number?", as_of="2026-01-01")) == [NEW, OLD]
    assert texts(moved.recall("What is my phone number?", as_of="2025-01-01")) == [OLD]
    for when in ("originally", "before", "in January 2024"):
        assert texts(moved.recall(f"What was my phone number {when}?")) == [OLD, NEW]


def test_a_later_question_or_someone_elses_words_replace_nothing(moved):
    say(moved, "Is my phone number 555-0000?", conversation="c", at="2025-10-01")
    say(moved, "My phone number is 555-0777.", conversation="d", at="2025-10-01", name="Ben")
    found = moved.recall("What is my phone number?")
    assert [hit.text for hit in found if hit.signals.get("current", 0) > 0] in ([], [NEW])
    assert texts(found).index(NEW) < texts(found).index(OLD)


@pytest.mark.parametrize("count", [12, 90])
def test_the_latest_of_a_long_series_leads(either, count):
    for n in range(count):
        at = f"{2010 + n // 12}-{n % 12 + 1:02}-05"
        say(either, f"My weight is {150 - n} kg.", conversation=f"c{n}", at=at)
    found = either.recall("What is my weight?", k=3)
    assert texts(found) == [f"My weight is {151 - count + n} kg." for n in range(3)]
    assert [hit.score for hit in found] == sorted((hit.score for hit in found), reverse=True)


def test_a_second_pass_keeps_the_latest_first(hybrid):
    for month in range(1, 7):
        say(hybrid, f"My weight is {90 - month} kg.", at=f"2025-{month:02}-05")
    assert hybrid.recall("What is my weight?", deep=True)[0].text == "My weight is 84 kg."


def test_a_replaced_notes_source_follows_the_current_note_and_its_source(either):
    either.conversation("other").extend(chatter(40))
    cities = ["I live in Braga.", "I live in Porto, near the river.", "We moved to Lisbon."]
    said = [say(either, text, conversation=text)[0] for text in cities]
    notes = [
        either.remember(f"Home: {city}", key="home", sources=[message.id])
        for city, message in zip(("Braga", "Porto", "Lisbon"), said, strict=True)
    ]
    found = either.recall("Where do I live?", k=4)
    assert [hit.id for hit in found[:2]] == [notes[2].id, said[2].id]
    assert [hit.flags for hit in found[2:]] == [("note_superseded",)] * 2


def test_a_long_message_is_still_first_for_its_other_facts(memory):
    [said] = say(memory, "I live in Porto. " + "Our beagle sleeps all day by the stove. " * 4)
    memory.remember("Lives in Porto", key="home", sources=[said.id])
    memory.remember("Lives in Lisbon", key="home")
    assert [hit.id for hit in memory.recall("Where does the beagle sleep?")] == [said.id]
