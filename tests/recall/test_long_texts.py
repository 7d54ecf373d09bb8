"""A long record gives every passage that bears on a query, under its headings."""

import pickle
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from lossless_memory.text.headings import Outline
from tests.recall.helpers import say

CARE = "Descale it twice a year, and never leave water standing in it over a holiday. " * 12
VOLUMES = {"Aster": "1.1", "Birch": "1.6", "Cedar": "2.3"}
LAYOUTS = {
    "markdown": "## Model {0}\n\n{1}\n\n### Capacity\n\nIt holds {2} litres.\n\n",
    "underlined": "Model {0}\n=====\n{1}\n\nCapacity\n-----\nIt holds {2} litres.\n\n",
    "numbered": "1. Model {0}\n\n{1}\n\n1.1 Capacity\nIt holds {2} litres.\n\n",
    "capitals": "MODEL {3}\r\n\r\n{1}\r\n\r\nCapacity\r\n\r\nIt holds {2} litres.\r\n\r\n",
}


def manual(layout="markdown"):
    sections = (LAYOUTS[layout].format(n, CARE, v, n.upper()) for n, v in VOLUMES.items())
    return "".join(sections)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_section_under_the_heading_that_is_asked_for_leads(either, layout):
    either.memorize(manual(layout), description="Kettle guide")
    for model, volume in VOLUMES.items():
        hit = either.recall(f"what capacity has the {model} kettle")[0]
        assert f"{volume} litres" in hit.text
        assert hit.text == hit.record.text[hit.start :][: len(hit.text)]
        assert hit.headings[-1].title().endswith(f"Model {model}")
        assert hit.title == "Kettle guide"


def test_a_document_fills_as_many_places_as_bear_on_the_query(either):
    either.memorize(manual())
    found = either.recall("How many litres does each one hold?")
    assert sorted(hit.text.split()[-2] for hit in found[:3]) == list(VOLUMES.values())
    assert found[0].excerpts == found[2].excerpts
    assert either.recall("How many litres does each one hold?", k=2)[:] == found[:2]


def test_a_documents_further_parts_leave_room_for_a_message_that_answers(either):
    places = "front", "rear", "spare", "winter", "summer"
    parts = (f"## {each}\n\nCheck the van's {each} tyre pressure. {CARE}\n\n" for each in places)
    either.memorize("".join(parts))
    [said] = say(either, "mechanic said to run 3.4 bar at the back since I carry so much")
    found = either.recall("what tyre pressure did the mechanic tell me for the van?", k=2)
    assert said.id in [hit.id for hit in found]


def test_a_fact_deep_in_a_long_reply_is_found_by_its_meaning(hybrid):
    fact = "\n\nOne more thing: keep chocolate and grapes away from your puppy, as they are toxic."
    reply = {"role": "assistant", "content": f"{CARE}\n\n" * 6 + fact * 3}
    hybrid.conversation("kettle").append(reply)
    say(hybrid, "I cooked pasta for dinner.", "The neighbour's car is red.")
    assert "grapes" in hybrid.recall("Which foods poison dogs?")[0].text


def test_a_long_message_has_one_hit_and_all_its_excerpts(memory):
    say(memory, manual(), "A short one about litres.")
    found = pickle.loads(pickle.dumps(memory.recall("litres")))
    short, long = sorted(found, key=lambda hit: len(hit.record.text))
    assert [each.text for each in short.excerpts] == [short.text]
    assert sorted(each.headings for each in long.excerpts) == [
        (f"Model {name}",) for name in VOLUMES
    ]
    assert long.excerpts[0].score == long.score


def test_comments_in_fenced_code_and_a_lists_items_are_no_headings():
    text = "# Setup\n\n```sh\n# install it\n\nRUN\n```\n\n1. Open the lid\n2. Pour\n\nThe end."
    assert Outline(text).above(len(text)) == ("Setup",)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["# Tea\n", "## Pot\n\n", "tea ", "\n\n", CARE, "```\n"]), max_size=14)
)
def test_excerpts_are_the_records_own_text_and_never_overlap(parts):
    text = "".join([*parts, "tea"])
    with Memory.open("memory://", embedder=None) as memory:
        say(memory, text)
        [hit] = memory.recall("tea")
    pieces = sorted(hit.excerpts, key=lambda each: each.start)
    assert all(each.text == text[each.start : each.end] for each in pieces)
    assert all(a.end <= b.start for a, b in pairwise(pieces))
    assert "tea" in hit.excerpts[0].text.lower() or "Tea" in hit.excerpts[0].headings
