"""What recall makes of the ways in which people write."""

import base64
import random
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import InvalidInput, Memory
from lossless_memory.text import dates, passages
from tests.recall.helpers import Hashing, say, texts
from tests.support import calling, chatter, result, user

SAID = [
    "We saw an edge case in the cache, at v3 or 7.",
    "Deploy edge-cache v3.7 tonight.",
    "明天升级redis集群",
    "The group gave me support.",
    "I joined a support group.",
    "Meet me at the Café Müller.",
    "Call parse_config before loadUserProfile.",
    "She bought two puppies 🐶",
    "Заказ отправлен в Москву",
    "a\x00b\ud83d survives",
]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("edge-cache", 1),
        ("v3.7", 1),
        ("edge case", 0),
        ("redis", 2),
        ("集群", 2),
        ('"support group"', 4),
        ("support group", 4),
        ("cafe muller", 5),
        ("ＣＡＦÉ", 5),
        ("parse_config", 6),
        ("config", 6),
        ("user profile", 6),
        ("buying a puppy", 7),
        ("🐶", 7),
        ("заказ", 8),
        ("survives \ud83d", 9),
    ],
)
def test_the_exact_form_ranks_first(either, query, wanted):
    say(either, *SAID)
    assert either.recall(query)[0].text == SAID[wanted]


def test_no_query_raises(memory):
    say(memory, *SAID)
    pieces = st.sampled_from(['"', "“", "-", "(", "*", "0", "31.", "may ", " ago", "\ud83d", "\\u"])

    @given(st.lists(pieces | st.text(max_size=5), max_size=12).map("".join))
    def check(query):
        found = memory.recall(query)
        assert not found.errors
        assert all(0 <= hit.score <= 1 for hit in found)

    check()


def test_the_language_is_a_setting():
    with Memory.open("memory://", embedder=None, config={"recall": {"language": "German"}}) as m:
        say(m, "Die Häuser sind alt.", "Der Zug kommt.")
        assert m.recall("Haus")[0].text == "Die Häuser sind alt."
    with pytest.raises(InvalidInput, match="Did you mean 'german'"):
        Memory.open("memory://", config={"recall": {"language": "germna"}})


def test_a_giant_result_is_found_to_its_end(memory, chat):
    log = "\n".join(f"line {n}: request served" for n in range(80_000)) + "\nFATAL quorum lost"
    chat.extend([*chatter(40), calling("a", arguments='{"host": "gannet"}'), result("a", log)])
    hit = memory.recall("when was the quorum lost?")[0]
    assert "FATAL quorum lost" in hit.text
    assert len(hit.text) <= 1000
    assert log[hit.start :].startswith(hit.text)
    assert "gannet" in memory.recall("look_up gannet")[0].text


def test_one_long_record_does_not_use_up_the_candidates(memory):
    say(memory, "ferry ferry timetable. " * 20_000, conversation="long")
    for n in range(9):
        say(memory, f"We took the ferry on trip {n}, as usual.", conversation=f"short{n}")
    assert len(memory.recall("ferry")) == 10


def test_base64_reaches_no_embedder_or_index():
    data, embedder = base64.b64encode(random.Random(0).randbytes(750_000)).decode(), Hashing()
    with Memory.open("memory://", embedder=embedder) as memory:
        say(memory, f"logo data:image/png;base64,{data}")
        assert texts(memory.recall(f"logo {data[:5000]}")) == ["logo [image/png data]"]
    assert max(map(len, embedder.seen)) < 100


def test_a_file_is_found_by_its_name_and_description(memory, tmp_path):
    Path(path := tmp_path / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    source = memory.memorize(path, description="A red fox")
    assert [memory.recall(query)[0].id for query in ("logo", "foxes")] == [source.id] * 2


@pytest.mark.parametrize(
    "spelling",
    [
        *("19.01.2024", "19.01.24", "2024-01-19", "1/19/2024", "19/01/2024", "19 Jan 2024"),
        *("January 19th, 2024", "the 19th of January", "2024年1月19日", "yesterday", "last Friday"),
    ],
)
def test_a_date_finds_its_day(memory, spelling):
    for day in range(10, 21):
        say(memory, f"I cooked dish {'abcdefghijk'[day - 10]}.", at=f"2024-01-{day}T12:00")
    found = memory.recall(f"What did I cook {spelling}?", as_of="2024-01-20T20:00")
    assert found[0].at.day == 19


def test_a_date_alone_finds_its_day_and_not_its_digits(either):
    for day in range(1, 31):
        say(either, f"Ticket {day + 1}", f"Room {day - 1} in 2024", at=f"2024-01-{day:02}")
    assert [hit.at.day for hit in either.recall("19.01.2024", k=2)] == [19, 19]


def test_a_date_finds_a_later_message_about_it(memory):
    say(memory, "I went climbing.", at="2024-02-20")
    say(memory, "I went climbing yesterday.", at="2024-03-08")
    say(memory, "I went climbing.", at="2024-03-09")
    assert memory.recall("climbing on 7 March 2024")[0].at.day == 8


def test_a_date_finds_its_day_among_messages_that_came_out_of_order(either):
    for n, day in enumerate([19, 3, 3, 25, 19, 19, 7, 18, 20, 19]):
        say(either, f"Dish {'abcdefghij'[n]}", at=f"2024-01-{day:02}T{n + 10}:00")
    assert [hit.at.day for hit in either.recall("19.01.2024", k=4)] == [19] * 4


@given(st.text("0123456789./- ,janmayofgtwekd年月日", max_size=24), st.dates())
def test_what_only_looks_like_a_date_is_passed_over(text, today):
    assert all(period.first <= period.last for _, period in dates.find(text, today))


def test_a_version_is_no_date():
    assert not list(dates.find("v1.2.2024 at 10.20.30.40", date(2024, 1, 1)))


@given(st.lists(st.sampled_from(["word ", "。", "\n", "x" * 300, "集" * 200, ". "]), max_size=40))
def test_passages_cover_a_text(pieces):
    text = "".join(pieces)
    spans = passages.split(text)
    assert "".join(text[start:end] for start, end in spans) == text
    assert all(0 < end - start <= 1000 for start, end in spans)


def test_html_marks_matches_and_keeps_text_text(memory, chat):
    chat.append(user("<script>alert(1)</script> ferries", name="<b>"))
    page = memory.recall("ferry <i>")._repr_html_()
    assert "<mark>ferries</mark>" in page
    assert not any(tag in page for tag in ("<script>", "<b>", "<i>"))
