import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory, Summary
from lossless_memory.messages.tokens.estimate import estimate_tokens
from tests.support import calling, chatter, result, user
from tests.tools.world import sent

PIECES = ["word ", "明天升级", "🙂", '"\\', "\n\n", "\x00", "  ", "1234567890", "x" * 50]
TEXTS = st.lists(
    st.tuples(st.sampled_from(PIECES), st.integers(1, 60)), min_size=1, max_size=4
).map(lambda runs: "start " + "".join(piece * times for piece, times in runs))


def pages(tools, tool, cap, count=estimate_tokens, /, **arguments):
    """Yield each page of a result, as a model that follows `next_offset` gets them."""
    while True:
        page = tools.call(tool, arguments)
        assert "error" not in page
        assert count(sent(page)) <= cap
        assert page.get("truncated", False) == ("next_offset" in page)
        yield page
        if "next_offset" not in page:
            return
        assert page["next_offset"] > arguments.get("offset", 0)
        arguments["offset"] = page["next_offset"]


def listed(tools, tool, cap, key="results", /, **arguments):
    return [each for page in pages(tools, tool, cap, **arguments) for each in page[key]]


@settings(max_examples=20)
@given(st.lists(TEXTS, min_size=1, max_size=5), st.integers(500, 1_500))
def test_following_the_pages_gives_back_every_character(texts, cap):
    with Memory.open("memory://", embedder=None) as memory:
        said = memory.conversation("chat").extend(map(user, texts))
        tools, found = memory.tools(max_tokens=cap), []
        for each in listed(tools, "lcm_expand", cap, summaryIds=[m.id for m in said]):
            offset = each.get("excerpt", {}).get("next_offset")
            rest = pages(tools, "lcm_describe", cap, id=each["id"], offset=offset) if offset else []
            found.append(each["content"] + "".join(page["content"] for page in rest))
        assert found == texts


@pytest.mark.parametrize("cap", [300, 900])
def test_a_summary_expands_to_all_its_originals_within_a_token_cap(memory, chat, cap):
    chat.extend(chatter(60))
    summary = next(item for item in chat.context(400).items if isinstance(item, Summary))
    found = listed(memory.tools(), "lcm_expand", cap, summaryIds=summary.id, tokenCap=cap)
    assert [each["content"] for each in found] == [m.text for m in memory.expand(summary.id)]


def test_every_listing_gives_each_item_once(memory):
    names = [f"Dara Q{a}{b}" for a in "aeiou" for b in "bdfgk"]
    notes = [memory.remember(f"We saw {name} in Lisbon.").id for name in names]
    merged = memory.remember("Many visits.", sources=notes).id
    events = [change(merged).id for _ in range(6) for change in (memory.supersede, memory.restore)]
    tools = memory.tools(max_tokens=600)
    for tool, key, field, arguments, expected in [
        ("list_memories", "results", "id", {}, [*notes, merged]),
        ("list_at_time", "results", "id", {"at": "2999-01-01"}, [*notes, merged]),
        ("recent_activity", "results", "id", {}, [*notes, merged, *events]),
        ("provenance", "sources", "id", {"memory_id": merged}, notes),
        ("supersession_chain", "chain", "id", {"memory_id": merged}, events),
        ("lcm_get_entity", "mentions", "id", {"name": "Lisbon"}, notes),
        ("lcm_search_entities", "entities", "name", {"query": "dara"}, names),
        ("topics", "topics", "name", {}, [*names, "Lisbon"]),
        ("graph_query", "relations", "object", {"entity": "Lisbon"}, names),
    ]:
        for limit in (2, 200):
            found = listed(tools, tool, 600, key, limit=limit, **arguments)
            assert sorted(each[field] for each in found) == sorted(expected), tool


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("recall", {"query": "depot order"}),
        ("search", {"query": "depot order"}),
        ("lcm_grep", {"pattern": "depot 3 order", "mode": "full_text"}),
        ("lcm_grep", {"pattern": "depot"}),
    ],
)
def test_deep_pages_of_a_search_neither_repeat_nor_skip(memory, chat, tool, arguments):
    said = chat.extend(chatter(260))
    found = listed(memory.tools(), tool, 4_000, limit=30, **arguments)
    assert sorted(each["id"] for each in found) == sorted(message.id for message in said)


def test_a_giant_tool_result_is_searchable_to_its_end(memory, chat):
    text = "all quiet on this line\n" * 90_000 + "FATAL: disk 7 is full"
    *_, giant = chat.extend([user("Read the log."), calling("a"), result("a", text)])
    tools = memory.tools(max_tokens=500)
    for mode in ("regex", "verbatim", "full_text"):
        [found] = listed(tools, "lcm_grep", 500, pattern="FATAL", mode=mode)
        assert found["content"].endswith("disk 7 is full")
        assert text[found["excerpt"]["offset"] :] == found["content"]
    first = next(pages(tools, "lcm_describe", 500, id=giant.id))
    assert (first["characters"], first["truncated"]) == (len(text), True)


@pytest.mark.parametrize("lead", ["filler " * 1_000, "明天升级" * 70, "🙂" * 280])
@pytest.mark.parametrize("mode", ["regex", "verbatim", "full_text"])
def test_the_match_is_shown_however_little_room_there_is(memory, chat, lead, mode):
    chat.append(user(f"{lead} needle here"))
    [found] = listed(memory.tools(max_tokens=500), "lcm_grep", 500, pattern="needle", mode=mode)
    assert "needle" in found["content"]


def test_a_field_that_cannot_be_paged_is_marked_as_shortened(memory):
    memory.remember("Short.", tags=[f"tag {n} " * 50 for n in range(100)])
    [note] = listed(memory.tools(max_tokens=500), "list_memories", 500)
    assert (note["content"], note["shortened"]) == ("Short.", True)


def test_the_cap_is_in_the_host_s_own_tokens():
    with Memory.open("memory://", embedder=None, count_tokens=len) as memory:
        note = memory.remember("word " * 500)
        read = pages(memory.tools(max_tokens=500), "lcm_describe", 500, len, id=note.id)
        assert "".join(page["content"] for page in read) == note.text


def test_an_offset_past_the_end(memory):
    note, tools = memory.remember("Likes tea."), memory.tools()
    assert tools.call("list_memories", {"offset": 9}) == {"total": 1, "results": []}
    assert "10 characters" in tools.call("lcm_describe", {"id": note.id, "offset": 11})["error"]
