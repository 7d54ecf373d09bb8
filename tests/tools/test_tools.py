import functools
from datetime import UTC, datetime

import pytest

from lossless_memory import Memory, Summary
from tests.support import assistant, calling, chatter, user
from tests.tools.world import populate, scribe, sent


def contents(result, key="results"):
    return [each["content"] for each in result[key]]


def test_an_empty_recall_says_what_was_tried_and_what_is_left(memory):
    memory.remember("Likes tea.")
    tools = memory.tools(["recall", "lcm_grep", "topics"])
    empty = tools.call("recall", {"query": "tea", "type": "goal", "before": "2020-01-01"})
    assert (empty["results"], empty["best_score"]) == ([], 0)
    assert empty["attempted"]["fts"] == "empty"
    assert empty["filters"] == {"type": "goal", "before": "2020-01-01T00:00:00Z"}
    assert empty["fallback_tools"] == ["lcm_grep", "topics"]
    weak = tools.call("recall", {"query": "tea in the garden at noon", "min_score": 1})
    assert 0 < weak["best_score"] < weak["filters"]["min_score"]
    assert "lower min_score" in weak["hint"]


class Broken:
    name = "broken"

    def retrieve(self, query):
        raise OSError("The index is gone.")


@pytest.mark.parametrize(
    ("name", "within"), [("lcm_expand", False), ("lcm_expand", True), ("lcm_expand_query", True)]
)
def test_expanding_by_a_query_reports_a_retriever_s_failure(name, within):
    with Memory.open(
        "memory://", embedder=None, llm=scribe, retrievers=[Broken(), "fts"]
    ) as memory:
        said = memory.conversation("chat").append(user("I like tea."))
        arguments = {"query": "tea", "summaryIds": [said.id] * within}
        prompt = {"prompt": "What do I like?"} if name == "lcm_expand_query" else {}
        result = memory.tools().call(name, arguments | prompt)
    assert "error" not in result
    assert "The index is gone." in result["errors"]["broken"]


def test_grep_says_how_to_leave_a_named_conversation(call):
    result = call("lcm_grep", pattern="flowerpot", conversationId="chat", allConversations=True)
    assert "allConversations=true in place of conversationId" in result["hint"]


@pytest.mark.parametrize("others", [[], ["fts"]])
def test_a_retriever_s_failure_is_never_passed_off_as_nothing_found(others):
    with Memory.open("memory://", embedder=None, retrievers=[Broken(), *others]) as memory:
        memory.remember("Likes tea.")
        found = memory.tools().call("recall", {"query": "tea"})
    assert "The index is gone." in found["errors"]["broken"]
    assert ("error" in found, "results" in found) == (not others, bool(others))


def test_correcting_a_note(memory):
    call = memory.tools().call
    old, new = (call("remember", {"content": f"Lives in {x}."})["id"] for x in ("Porto", "Faro"))
    assert call("remember", {"content": "Lives in Porto."})["id"] == old
    event = call("supersede", {"memory_id": old, "superseded_by": new, "reason": "Moved."})
    assert contents(call("recall", {"query": "lives"})) == ["Lives in Faro."]
    assert call("supersession_chain", {"memory_id": old})["chain"] == [event]
    assert call("lcm_describe", {"id": old})["flags"] == ["superseded"]
    assert "cycle" in call("supersede", {"memory_id": new, "superseded_by": old})["error"]


def test_forget_has_a_dry_run_and_cascades(call, world):
    first = world.said[0].id
    plan = call("forget", memory_id=first, dry_run="true")
    assert world.new in plan["ids"]
    assert call("lcm_describe", id=first)["content"]
    assert call("forget", memory_id=first)["forgotten"] == plan["would_forget"]
    assert "forgotten" in call("lcm_describe", id=world.new)["error"]
    assert call("lcm_grep", pattern=r"\b4711\b")["total"] == 0


def test_grep_s_modes_and_filters(memory, chat):
    a, b, c = "Deploy edge-cache v3.7 (soon)", "deployed v357", "明天升级redis集群"
    chat.extend([user(a, at="2024-01-01"), assistant(b, at="2024-01-02"), user(c, at="2024-01-03")])
    for arguments, expected in [
        ({"pattern": "v3.7"}, [a, b]),
        ({"pattern": "v3.7", "mode": "verbatim"}, [a]),
        ({"pattern": "(soon", "mode": "verbatim"}, [a]),
        ({"pattern": "DEPLOY"}, [a, b]),
        ({"pattern": "deploy", "mode": "verbatim"}, [b]),
        ({"pattern": "edge-cache", "mode": "full_text"}, [a]),
        ({"pattern": "集群", "mode": "full_text"}, [c]),
        ({"pattern": "redis", "mode": "full_text"}, [c]),
    ]:
        assert contents(memory.tools().call("lcm_grep", arguments)) == expected, arguments
    for mode in ("regex", "full_text", "hybrid"):
        for filters, expected in [
            ({"role": "assistant"}, [b]),
            ({"since": "2024-01-02", "before": "2024-01-03"}, [b]),
            ({"before": "2024-01-02"}, [a]),
            ({"scope": "summaries"}, []),
        ]:
            found = memory.tools().call("lcm_grep", {"pattern": "deploy", "mode": mode, **filters})
            assert contents(found) == expected, (mode, filters)


def test_semantic_and_hybrid_grep_find_other_words():
    with Memory.open("memory://") as memory:
        for text in ("The invoice is overdue.", "My puppy chewed the sofa.", "It rains in May."):
            memory.conversation(text).append(user(text))
        call = memory.tools().call
        for mode in ("semantic", "hybrid"):
            found = call("lcm_grep", {"pattern": "dog damaged furniture", "mode": mode})
            assert contents(found)[0] == "My puppy chewed the sofa."
        assert not call("lcm_grep", {"pattern": "dog", "mode": "full_text"})["results"]


def test_a_grep_that_cannot_answer_says_what_would(call):
    assert "embedder" in call("lcm_grep", pattern="dog", mode="semantic")["error"]
    assert "verbatim" in call("lcm_grep", pattern="price (USD)")["hint"]
    assert "no role" in call("lcm_grep", pattern="x", scope="summaries", role="user")["error"]


@pytest.mark.parametrize("mode", ["regex", "full_text"])
def test_grep_keeps_to_the_current_conversation_unless_told(call, staffed, mode):
    look = functools.partial(call, "lcm_grep", pattern="flowerpot", mode=mode)
    assert look()["results"] == []
    assert look(allConversations=True)["results"][0]["conversation"] == "other"
    assert len(look(conversationId="other")["results"]) == 1
    staffed.conversation("next", continues="other")
    later = staffed.tools(conversation="next").call("lcm_grep", {"pattern": "spare", "mode": mode})
    assert later["results"][0]["conversation"] == "other"


@pytest.mark.parametrize(
    "pattern",
    [
        r"(a|a)+$",
        r"(a|aa)+\1b",
        r"((a{1000}){1000}){1000}",
        r"a{999999999}",
        r"a{150000}" * 8,
        r"(?R)",
        "(" * 5_000 + ")" * 5_000,
    ],
    ids=lambda pattern: pattern[:30],
)
def test_a_regex_that_would_hang_is_stopped(memory, chat, pattern):
    chat.append(user("a" * 5_000 + "!b"))
    memory.grep = functools.partial(memory.grep, timeout=0.05)  # Sooner than it would be.
    assert "verbatim" in memory.tools().call("lcm_grep", {"pattern": pattern})["error"]


def test_expanding_level_by_level():
    config = {"compaction": {"leaf_tokens": 300}}
    with Memory.open("memory://", embedder=None, config=config) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(120))
        summaries = [item for item in chat.context(500).items if isinstance(item, Summary)]
        top = max(summaries, key=lambda summary: summary.depth)
        originals, tools = memory.expand(top.id), memory.tools(max_tokens=50_000)

        def expand(**arguments):
            found = tools.call("lcm_expand", {"summaryIds": top.id, **arguments})
            return [each["id"] for each in found["results"]]

        assert tools.call("lcm_describe", {"id": top.id})["depth"] == top.depth > 0
        assert expand(maxDepth=0) == [top.id]
        assert expand(maxDepth=1) == list(top.sources)
        assert expand() == expand(maxDepth=99) == [message.id for message in originals]
        leaves = [memory.get(id) for id in expand(includeMessages=False)]
        assert [id for leaf in leaves for id in leaf.sources] == expand()
        assert (
            expand(query="1009")[0] == expand(query="1009", summaryIds=None)[0] == originals[9].id
        )
        assert sorted(expand(query="1009")) == sorted(expand())
        assert expand(query="zxqv", summaryIds=None) == []


def test_an_answer_is_cached_and_leads_back_to_its_evidence(call, world):
    first, again = (call("lcm_expand_query", prompt="Which code?", query="door") for _ in "12")
    assert world.said[0].id in first["content"]
    assert (first["cached"], again["cached"], again["id"]) == (False, True, first["id"])
    assert world.said[0].text in contents(call("provenance", memory_id=first["id"]), "sources")


@pytest.mark.parametrize("llm", [None, lambda prompt: ""], ids=["no model", "an empty reply"])
def test_without_an_answer_the_caller_gets_an_error_and_the_evidence(llm):
    with Memory.open("memory://", embedder=None, llm=llm) as memory:
        world, call = populate(memory), memory.tools().call
        for ids in ([], [world.summary]):
            result = call("lcm_expand_query", {"prompt": "The door code?", "summaryIds": ids})
            assert "evidence" in result["error"]
            assert result["evidence"][0]["id"] == world.said[0].id
        note = memory.remember("Keeps a quokka")
        assert call("lcm_expand_query", {"prompt": "quokka"})["evidence"][0]["id"] == note.id
        assert list(call("lcm_synthesize_around", {"period": "last 2 hours"})) == ["error"]


def test_each_kind_of_window(call, world):
    first = world.said[0].id
    for arguments, read in [
        ({"window_kind": "time", "target": "2024-03-01T08:00:30Z", "windowHours": "1"}, 1),
        ({"window_kind": "time", "since": "2024-03-01", "before": "2024-03-02"}, 2),
        ({"target": first}, 2),
        ({"window_kind": "semantic", "target": first, "windowK": 1}, 1),
        ({"target": "depot", "windowK": 3}, 3),
        ({"window_kind": "period", "period": "last_7_days"}, 40),
        ({"window_kind": "period", "target": "last 7 days", "conversationId": "other"}, 1),
    ]:
        assert call("lcm_synthesize_around", **arguments)["records_read"] == read, arguments
    for arguments, saying in [
        ({}, "Name the window"),
        ({"window_kind": "semantic", "period": "today"}, "give a target"),
        ({"window_kind": "period", "target": first}, "no target"),
        ({"window_kind": "time", "target": "the launch"}, "not a time"),
        ({"target": first, "period": "today"}, "Drop period"),
        ({"period": "today", "timezone": "Mars"}, "Europe/Lisbon"),
        ({"before": "2001-01-01"}, "wider"),
    ]:
        assert saying in call("lcm_synthesize_around", **arguments)["error"]


def test_compacting_keeps_the_originals_and_touches_one_conversation(memory, chat):
    said = chat.extend(chatter(40))
    memory.conversation("other").extend(chatter(40))
    call = memory.tools(conversation="chat", budget=500).call
    done = call("lcm_compact")
    assert done["compacted"]
    assert done["tokens_after"] <= 500 < done["tokens_before"]
    assert not call("lcm_compact")["compacted"]
    assert not memory.grep(".", regex=True, kinds="summary", conversation="other")
    assert chat.messages() == said
    assert "budget" in call("lcm_compact", {"budget": 1})["error"]


def test_the_doctor_passes_on_a_problem_with_its_remedy():
    with Memory.open("memory://", embedder=None, llm=lambda prompt: "") as memory:
        memory.conversation("chat").extend(chatter(40))
        assert memory.tools(budget=500).call("lcm_compact")["errors"]
        report = memory.tools().call("lcm_doctor")
    assert not report["healthy"]
    assert "--repair" in sent(report["problems"])


def test_nul_and_lone_surrogates_are_stored_as_given_and_shown_in_utf_8(url):
    text, shown = "odd a\x00b\ud83d", "odd a\x00b\ufffd"
    with Memory.open(url, embedder=None) as memory:
        memory.conversation("chat").append(user(text, name=text))
        call = memory.tools().call
        note = call("remember", {"content": text, "tags": [text]})
        assert (memory.get(note["id"]).text, note["tags"]) == (text, [shown])
        for tool, arguments in [
            ("recall", {"query": text}),
            ("list_memories", {"tags": text}),
            ("recent_activity", {}),
            ("lcm_grep", {"pattern": text}),
            ("lcm_grep", {"pattern": text, "mode": "verbatim"}),
        ]:
            found = call(tool, arguments)
            assert set(contents(found)) == {shown}
            assert "\ufffd" in sent(found)


@pytest.mark.parametrize("bound_to", ["today", None])
@pytest.mark.parametrize(
    "turn", [[user("what is the gate code?")], [user("gate code pls"), calling("call_1")]]
)
def test_recall_leaves_out_the_question_that_is_being_answered(memory, turn, bound_to):
    memory.conversation("earlier").append(user("The gate code is 4711."))
    memory.conversation("today").extend(turn)
    found = memory.tools(conversation=bound_to).call("recall", {"query": "gate code"})
    assert [hit["content"] for hit in found["results"]] == ["The gate code is 4711."]


def test_recall_does_not_fill_its_page_with_hits_that_score_nothing():
    with Memory.open("memory://") as memory:
        memory.conversation("chat").extend([*chatter(30), user("The gate code is 4711.")])
        found = memory.tools().call("recall", {"query": "gate code", "limit": 30})
    assert found["results"][0]["content"] == "The gate code is 4711."
    assert all(hit["score"] > 0 for hit in found["results"])


def test_a_note_with_a_key_replaces_the_last(memory):
    for total in (3, 4):
        memory.tools().call("remember", {"content": f"Has read {total} books.", "key": "books"})
    [note] = memory.tools().call("list_memories")["results"]
    assert (note["content"], note["key"]) == ("Has read 4 books.", "books")


def test_a_passage_of_a_document_comes_with_its_headings(memory):
    filler = "Keep the flue clear and have it checked each year. " * 30
    sections = (
        f"## Model {name}\n\n{filler}\n\nThe pressure is {bar} bar."
        for name, bar in [("Alder", 1), ("Birch", 2)]
    )
    memory.memorize("# Boilers\n\n" + "\n\n".join(sections))
    found = memory.tools().call("recall", {"query": "pressure bar"})["results"]
    pressures = {hit["headings"][-1]: hit["content"] for hit in found if " bar" in hit["content"]}
    assert "1 bar" in pressures["Model Alder"]
    assert "2 bar" in pressures["Model Birch"]


def test_superseding_one_statement_leaves_the_others_of_its_message(memory, chat):
    said = chat.append(user("I live in Leeds. I am allergic to penicillin."))
    tools = memory.tools()
    assert "exactly one" in tools.call("supersede", {"memory_id": said.id})["error"]
    tools.call("supersede", {"memory_id": said.id, "statement": "live in leeds"})
    assert [entry.text for entry in memory.profile()] == ["I am allergic to penicillin."]


def test_recall_finds_a_question_that_was_left_unanswered(memory):
    asked = "I'm allergic to penicillin, is amoxicillin ok?"
    memory.conversation("earlier").append(user(asked, at="2024-01-01"))
    assert contents(memory.tools().call("recall", {"query": "penicillin"})) == [asked]


def test_tools_reach_into_a_conversation_of_a_shared_scope():
    with Memory.open("memory://", embedder=None, llm=lambda _: "On Fridays.") as memory:
        memory.scope("team").conversation("ops").append(user("We deploy on Fridays."))
        call = memory.scope("ana", reads="team").tools().call
        found = call("lcm_grep", {"pattern": "deploy", "conversationId": "ops"})
        answer = call("lcm_expand_query", {"prompt": "When do we deploy?"})
    assert contents(found) == [answer["evidence"][0]["content"]] == ["We deploy on Fridays."]


def test_a_value_that_is_dated_today_replaces_one_from_earlier_today(memory):
    memory.remember("Porto", key="city")
    today = datetime.now(UTC).date().isoformat()
    memory.tools().call("remember", {"content": "Lisbon", "key": "city", "at": today})
    assert [note.text for note in memory.notes()] == ["Lisbon"]


@pytest.mark.parametrize("type", ["Preference", "preferences", "NOTES", "all"])
def test_a_type_is_understood_as_models_spell_it(memory, type):
    saved = memory.tools().call("remember", {"content": "Likes tea.", "type": "Preferences"})
    found = memory.tools().call("recall", {"query": "tea", "type": type})
    assert (saved["type"], contents(found)) == ("preference", ["Likes tea."])


@pytest.mark.parametrize(("target", "read"), [("2024-03-07", 2), ("2024-03-07T23:00Z", 1)])
def test_a_day_or_a_time_as_the_target_names_a_window(staffed, target, read):
    for at in ("2024-03-06T20:00Z", "2024-03-07T01:00Z", "2024-03-07T22:00Z"):
        staffed.conversation("c").append(user("We talked of plums.", at=at))
    written = staffed.tools().call("lcm_synthesize_around", {"target": target})
    assert written["records_read"] == read
