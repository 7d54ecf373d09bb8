import asyncio
import json

import pytest

from lossless_memory import AsyncMemory, InvalidInput, Memory, NotFound
from lossless_memory_inmemory import InMemoryStore
from tests.context.test_thinking import Agent, thinking
from tests.recall.helpers import Hashing
from tests.support import assistant, chatter, user

SHARED = "The staging password rotates on Fridays."


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def root(store):
    def llm(prompt):  # It gives away whether it was shown a shared record.
        return "It is about Fridays." if "Fridays" in prompt.text else "It is about orders."

    with Memory.open(store=store, embedder=None, llm=llm) as opened:
        opened.scope("bob").remember("Bob's staging password is hunter2.", kind="profile")
        yield opened


@pytest.fixture
def note(root):
    return root.scope("team").remember(SHARED)


@pytest.fixture
def ana(root, note):
    return root.scope("ana", reads=["team", "docs"])


def stored(store, scope):
    return "".join(row.payload for row in store.read(scope, 0, store.head(scope)))


def test_recall_ranks_the_scopes_together_and_names_each_hits_own(url):
    with Memory.open(url, embedder=Hashing(dimension=256)) as root:
        root.scope("bob").remember("Bob's staging password is hunter2.")
        root.scope("team").remember(SHARED)
        root.scope("docs").conversation("c").extend(chatter(20))
        ana = root.scope("ana", reads=["team", "docs"])
        ana.remember("Ana keeps her notebook in the staging room.")
        found = ana.recall("when does the staging password rotate?")
        assert [hit.scope for hit in found[:2]] == ["team", "ana"]
        assert [hit.score for hit in found] == sorted((hit.score for hit in found), reverse=True)
        assert "bob" not in {hit.scope for hit in found}
        assert [hit.scope for hit in ana.recall("Ana's notebook", k=1)] == ["ana"]
        assert [hit.scope for hit in ana.recall("order 1007", k=1, deep=True)] == ["docs"]
        assert {hit.scope for hit in ana.recall("staging order", kinds="message")} == {"docs"}
        assert len(ana.recall("staging password", budget=12)) == 1
        assert {hit.scope for hit in root.scope("ana").recall("staging password")} == {"ana"}


def test_an_empty_scope_does_not_spoil_the_report(ana):
    found = ana.recall("staging password")
    assert (found.attempted["fts"], found.suggestions) == ("ok", ())
    assert ana.recall("zeppelin").suggestions


def test_records_are_read_by_id_but_only_from_the_named_scopes(root, ana):
    team = root.scope("team")
    said = team.conversation("standup").append(user("We ship on Monday."))
    derived = team.remember("Ships Monday.", sources=[said.id])
    assert (ana.get(derived.id), ana.expand(derived.id)) == (derived, [said])
    assert ana.read(said.id).text == said.text
    assert list(ana.provenance(derived.id).sources) == [said]
    assert ana.notes() == ana.conversations() == ana.grep("Monday") == []
    for elsewhere in (root.scope("bob").notes()[0].id, "note_0"):
        with pytest.raises(NotFound, match="scope 'ana'"):
            ana.get(elsewhere)
    with pytest.raises(NotFound):
        ana.scope("cy").get(said.id)


def test_no_write_or_forget_reaches_a_scope_that_is_only_read(store, ana, note):
    own, before = ana.remember(SHARED), stored(store, "team")
    refused = [
        lambda: ana.forget(own.id, note.id),
        lambda: ana.supersede(note.id),
        lambda: ana.supersede(own.id, note.id),
        lambda: ana.restore(note.id),
        lambda: ana.consolidate([own.id, note.id], "Both."),
        lambda: ana.remember("Derived.", sources=[note.id]),
        lambda: ana.synthesize(ids=[note.id]),
    ]
    for write in refused:
        with pytest.raises(NotFound, match="only reads"):
            write()
    assert ana.notes() == [own]
    ana.forget(before="2100-01-01")
    ana.forget_scope()
    assert stored(store, "team") == before
    assert store.scopes() == ["ana", "bob", "team"]


def test_the_profile_and_the_context_hold_shared_records(root, ana):
    root.scope("docs").remember("Answer in metric units.", kind="preference")
    root.scope("team").remember("Never deploy after five.", pinned=True)
    ana.remember("Ana is a nurse.", kind="profile")
    assert [entry.scope for entry in ana.profile()] == ["docs", "ana"]
    assert [entry.scope for entry in ana.profile(budget=7)] == ["ana"]
    chat = ana.conversation("chat")
    chat.append(user("When does the staging password rotate?"))
    context = chat.context(2_000, query=True, profile=True)
    sent = json.dumps(context.messages)
    assert all(text in sent for text in (SHARED, "metric", "nurse", "after five", "from team"))
    assert "hunter2" not in sent
    assert [hit.scope for hit in context.recalled] == ["team"]


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_no_copy_of_a_shared_record_outlives_its_forget(store, root, ana, note, format, tmp_path):
    team, chat = root.scope("team"), ana.conversation("chat")
    team.remember("Staging is called Fridays-box.", pinned=True)
    team.remember("Prefers Fridays for staging work.", kind="preference")
    chat.extend([*chatter(40), user("When does the staging password rotate?")])
    context = chat.context(1_200, query=True, profile=True, format=format)
    assert json.dumps(context.messages).count("Fridays") >= 3
    # A host hands the context back, and through a memory that reads nothing else.
    new = root.scope("ana").conversation("chat").sync([*context.messages, assistant("Weekly.")])
    assert [message.text for message in new] == ["Weekly."]
    ana.synthesize(query="staging password")
    ana.tools().call("lcm_expand_query", {"prompt": "staging password"})
    ana.dream()
    ana.export(tmp_path)
    assert "Fridays" not in stored(store, "ana") + (tmp_path / "MEMORY.md").read_text()

    team.forget_scope()
    again = chat.context(1_200, query="staging password", profile=True, format=format)
    assert "Fridays" not in json.dumps(again.messages) + repr(ana.recall("staging password"))
    with pytest.raises(NotFound, match="forgotten"):
        ana.get(note.id)


@pytest.mark.parametrize("reopens", [True, False])
def test_a_tool_loop_keeps_shared_records_until_they_are_forgotten(store, root, ana, reopens):
    class Reader(Agent):
        def do(self, action):
            with Memory.open(store=store, embedder=None) as opened:
                memory = opened.scope("ana", reads="team") if reopens else ana
                return action(memory, memory.conversation("chat"))

    team, agent, options = root.scope("team"), Reader(), {"query": True, "profile": True}
    team.remember("Fridays are for rotations.", pinned=True)
    team.remember("Always mention Fridays.", kind="preference")
    agent.say(user("When does the staging password rotate?"))
    first = agent.ask(1_500, **options)
    assert json.dumps(first.messages).count("Fridays") == 3
    agent.reply(first, "found")
    second = agent.ask(1_500, **options)
    assert second.messages[:-2] == first.messages
    assert thinking(second.messages[-2])
    assert "Fridays" not in stored(store, "ana")
    team.forget_scope()
    assert "Fridays" not in json.dumps(agent.ask(1_500, **options).messages)


def test_a_statement_about_its_speaker_stays_out_of_a_readers_profile(root, ana):
    said = [user("I'm allergic to nuts."), user("I prefer tea.", name="Bob")]
    root.scope("team").conversation("lunch").extend(said)
    assert (len(root.scope("team").profile()), ana.profile()) == (2, [])


def test_the_tools_read_shared_scopes_and_name_them(root, ana, note):
    said = root.scope("docs").conversation("c").append(user("We asked Marta Silva about staging."))
    ana.remember("Staging was set up by Marta Silva.")
    tools = ana.tools(forget=True)

    def scopes(tool, key="results", **arguments):
        return {each["scope"] for each in tools.call(tool, arguments)[key]}

    assert scopes("recall", query="staging") == {"ana", "team", "docs"}
    assert scopes("recent_activity") == {"ana", "team", "docs"}
    assert scopes("list_memories") == scopes("list_at_time", at="2100-01-01") == {"ana", "team"}
    assert scopes("lcm_grep", pattern="staging") == {"docs"}
    assert scopes("lcm_search_entities", "entities", query="marta") == {"ana", "docs"}
    assert scopes("topics", "topics") >= {"ana", "docs"}
    assert scopes("lcm_get_entity", "mentions", name="Marta Silva") == {"ana", "docs"}
    assert tools.call("lcm_describe", {"id": said.id})["content"] == said.text
    assert "only reads" in tools.call("forget", {"memory_id": note.id})["error"]
    assert "scope" not in root.scope("team").tools().call("recall", {"q": "staging"})["results"][0]


def test_reads_takes_names_in_any_usual_form(root, note):
    for reads in ("team", ["ana", "team", "team"], iter(["team"])):
        assert [hit.id for hit in root.scope("ana", reads=reads).recall("staging")] == [note.id]
    awaited = asyncio.run(AsyncMemory(root).scope("ana", reads="team").recall("staging"))
    assert awaited[0].scope == "team"
    for reads in (7, [""], ["a\0"]):
        with pytest.raises(InvalidInput):
            root.scope("ana", reads=reads)
