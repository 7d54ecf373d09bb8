"""What the pages show and the forms do."""

import html
import re

import pytest

from lossless_memory import Memory, StoreBusy
from lossless_memory.journal.scope_cache import open_store
from tests.interfaces.viewer.client import Client, field, link, words
from tests.interfaces.viewer.conftest import populate
from tests.support import assistant, calling, chatter, result, user


@pytest.fixture
def client(memory, world):
    return Client(memory)


def test_looking_writes_nothing_and_calls_no_model(url):
    store, prompts = open_store(url), []
    with Memory.open(store=store, embedder=None) as memory:
        world = populate(memory)
    with Memory.open(store=store, embedder=None, llm=prompts.append) as memory:
        client, head = Client(memory), store.head("default")
        assert "allergic to peanuts" in client.page("/", check=1)
        assert "124 messages" in client.page("/conversation", id=world.chat.id)
        assert "7391" in client.page("/context", conversation=world.chat.id, budget=400, q="code")
        assert "<mark>door</mark>" in client.page("/search", q="door")
        assert "Lives in Lisbon" in client.page("/forget", id=world.first.id)
        assert (store.head("default"), prompts) == (head, [])
    store.close()


def test_the_context_page_holds_exactly_the_request(client, world):
    page = client.page("/context", conversation=world.chat.id, budget=900, q="door code", profile=1)
    sent = world.chat.context(900, query="door code", profile=True)
    assert f"{sent.tokens} of 900 tokens" in page
    assert all(message["content"] in html.unescape(page) for message in sent.messages)


def test_a_link_to_a_message_opens_its_page_on_any_branch(client, world):
    for message in world.chat.messages()[:4] + world.chat.messages()[-1:]:
        assert f'id="{message.id}"' in client.page("/conversation", id=world.chat.id, at=message.id)
    assert "regenerated" not in client.page("/conversation", id=world.chat.id, page=1)


def test_notes_are_shown_as_they_held_on_a_day(client):
    then, now = client.page("/notes", day="2024-05-31"), client.page("/notes", day="2024-06-01")
    assert ("Porto" in then, "Lisbon" in then) == (True, False)
    assert ("Porto" in now, "Lisbon" in now) == (False, True)


@pytest.mark.parametrize("key", [None, "city"])
def test_a_note_is_pinned_corrected_retired_and_restored(memory, key):
    client, note = Client(memory), memory.remember("Porto", kind="profile", tags="home", key=key)
    assert client.submit("/pin", id=note.id, pinned="1").is_success
    (note,) = memory.notes(pinned=True)
    assert "It replaced" in client.submit("/correct", id=note.id, text="Faro\r\nnow").text
    (new,) = memory.notes()
    assert (new.text, new.kind, new.tags) == ("Faro\nnow", "profile", ("home",))
    assert (new.pinned, new.key) == (True, key)
    assert client.submit("/correct", id=note.id, text="Too late").status_code == 409
    client.submit("/retire", id=new.id)
    assert memory.notes() == []
    client.submit("/restore", id=new.id)
    client.submit("/pin", id=new.id)
    assert [(note.text, note.pinned) for note in memory.notes()] == [(new.text, False)]


def test_forget_takes_no_more_than_its_preview_showed(memory, client, world):
    preview = field(client.page("/forget", id=world.first.id), "preview")
    memory.remember("Derived since the preview", sources=world.first.id)
    again = client.submit("/forget", id=world.first.id, preview=preview).text
    assert "Nothing was forgotten" in again
    assert "Derived since the preview" in again
    client.submit("/forget", id=world.first.id, preview=field(again, "preview"))
    assert memory.grep("7391") == memory.notes() == []


@pytest.mark.parametrize(
    ("path", "fields", "status", "cause"),
    [
        ("/record", {"id": "msg_typed"}, 404, "No record has the id"),
        ("/notes", {"day": "typed"}, 422, "is not a time"),
        ("/search", {"q": "door", "since": "typed"}, 422, "“From” is not a time"),
        ("/context", {"conversation": "typed"}, 404, "no conversation"),
        ("/context", {"conversation": "a/b & <c>", "budget": "typed"}, 422, "whole number"),
        ("/context", {"conversation": "a/b & <c>", "budget": "1", "q": "typed"}, 422, "at least"),
    ],
)
def test_an_error_is_a_page_that_keeps_what_was_typed(client, path, fields, status, cause):
    page = client.page(path, status, **fields)
    assert cause in page
    assert 'typed"' in page


def test_a_busy_store_gives_the_form_back(memory, client, monkeypatch):
    def busy(*_, **__):
        raise StoreBusy("The store is busy.")

    with monkeypatch.context() as patch:
        patch.setattr(Memory, "remember", busy)
        refused = client.submit("/add", text="A long <note>", kind="preference")
    assert refused.status_code == 503
    assert ">A long &lt;note&gt;</textarea>" in refused.text
    assert field(refused.text, "kind") == "preference"


@pytest.mark.parametrize("path", ["/", "/conversations", "/context", "/search", "/notes"])
def test_an_empty_scope_says_what_to_do(memory, path):
    assert 'class="empty"' in Client(memory).page(path)


def test_odd_text_and_times_break_no_page(memory):
    said = [user("\ud83d \0 odd", at="0001-01-01"), user("odd", at="9999-12-31T12:00:00Z")]
    first, _ = memory.conversation("chat").extend(said)
    client = Client(memory)
    assert "<rect" in client.page("/")
    assert "\ufffd \ufffd odd" in client.page("/record", id=first.id)
    assert "2 records" in client.page("/search", q="odd", mode="exact")


def test_the_overview_has_the_whole_profile_and_counts_what_holds(memory):
    for n in range(120):
        memory.remember(f"Likes dish {n}.", kind="preference")
    memory.supersede(memory.notes()[0].id)
    client = Client(memory)
    seen = " ".join(words(client.page("/", profile_page=n)) for n in (1, 2, "last"))
    assert re.findall(r"Likes dish \d+\.", seen) == [entry.text for entry in memory.profile()]
    assert "119 entries" in seen
    assert "Current notes 119" in seen


def test_the_chart_ends_with_its_last_day(memory):
    memory.conversation("c").extend([user("a", at="2020-01-01"), user("b", at="2024-05-17")])
    assert "2020-01-01 2024-05-17" in words(Client(memory).page("/"))


def test_notes_take_today_and_show_later_ones_and_expiry(memory):
    memory.remember("Holds now.", expires_at="2999-01-01")
    memory.remember("Holds later.", at="2998-01-01", expires_at="2998-06-01")
    now, today = (words(Client(memory).page("/notes", day=day)) for day in ("", " Today"))
    assert re.search("not yet in force .* Holds later.* until 2999-01-01 .* Holds now", now)
    assert "expired" not in now
    assert ("Holds now" in today, "Holds later" in today) == (True, False)


def test_a_shared_scope_shows_as_it_does_for_the_agent(memory):
    note = memory.scope("team").remember("Deploys freeze on Fridays.", kind="preference")
    client = Client(memory, reads=("team",))
    assert "from team" in client.page("/")
    for mode in ("hybrid", "exact"):
        found = client.page("/search", q="Fridays", mode=mode)
        assert "Save the correction" in client.follow(found, "History and sources")
    assert 'method="post"' not in client.page("/record", id=note.id)


@pytest.mark.parametrize("mode", ["exact", "hybrid"])
def test_a_search_names_the_filter_that_hid_its_matches(client, mode):
    hidden = client.page("/search", q="door code", mode=mode, role="user", since="2999-01-01")
    assert "this filter hides them: From." in words(hidden)
    assert "7391" in client.follow(hidden, "Search without it")
    together = client.page("/search", q="door code", mode=mode, role="user", since="2025-01-01")
    assert "these filters hide them: Role, From." in words(together)  # A summary is that new.
    nonsense = words(client.page("/search", q="zxqv plorb", mode=mode, role="user"))
    assert re.search("No record holds|Nothing matches well", nonsense)
    assert "hides" not in nonsense


def test_exact_matches_and_conversations_are_ordered_by_date(memory):
    ids = [f"{'a-long-common-start-' * 3}{n}" for n in range(230)]
    for n, id in enumerate(ids):  # As when older chats are imported later.
        memory.conversation(id).append(user(f"Ferry {n}.", at=1_700_000_000 - n))
    client = Client(memory)
    found = words(client.page("/search", q="ferry", mode="exact"))
    assert re.findall(r"Ferry (\d+)", found) == list(map(str, range(20)))
    assert re.findall(r"Ferry (\d+)", client.page("/conversations")) == list(map(str, range(20)))
    assert "Ferry 229" in client.page("/conversations", name="START-229")
    for path in ("/context", "/search"):
        assert re.findall(">(a-long[^<]*)</option>", client.page(path)) == ids


def test_the_context_page_says_which_hit_did_not_fit(memory):
    chat = memory.conversation("c")
    memory.conversation("old").append(user(f"The boiler code is 7391. {'It hums a lot. ' * 40}"))
    chat.append(user("Hello.", name="Zoë"))
    page = words(Client(memory).page("/context", conversation="c", q="boiler code", budget=60))
    assert re.search("1 hit : did not fit .* 7391.* takes about .* is sent user Zoë", page)


def test_each_result_is_shown_with_its_call(memory):
    def use(id, city):
        return {"type": "tool_use", "id": id, "name": "weather", "input": {"city": city}}

    def answer(id, text, **more):
        return user([{"type": "tool_result", "tool_use_id": id, "content": text, **more}])

    calls = assistant([use("a", 'Åre\n"north"'), use("b", "Porto")])
    answers = [answer("b", f"{'x' * 85} 15000"), answer("a", "No such city", is_error=True)]
    memory.conversation("c").extend([*chatter(49), calls, *answers])  # They begin a new page.
    page = words(Client(memory).page("/conversation", id="c"))
    assert re.search(r"Result of weather \(city: Porto\) x+ 1500…", page)
    assert 'Result of weather (city: Åre "north") failed No such city' in page


def test_the_users_turns_can_be_listed_and_last_follows_new_messages(client, world):
    assert "61 messages of the user" in words(
        client.page("/conversation", id=world.chat.id, user=1)
    )
    last = link(client.page("/conversation", id=world.chat.id, page=1), "Last")
    world.chat.extend([*chatter(60), user("The very latest.")])
    assert "The very latest." in client.get(last).text


@pytest.mark.parametrize("mode", ["exact", "hybrid"])
def test_a_match_deep_in_a_folded_message_is_open_and_marked(memory, mode):
    output = f"{'Nothing to report. ' * 3000}The gasket has failed. {'All is well. ' * 500}"
    memory.conversation("c").extend([user("Check."), calling("c1"), result("c1", output)])
    client = Client(memory)
    found = client.page("/search", q="gasket", mode=mode)
    for way in ("In its conversation", "Details"):
        assert "The <mark>gasket</mark> has failed" in client.follow(found, way)


def test_a_summary_leads_up_and_back_to_its_place(client, world):
    tree = client.follow(client.page("/conversation", id=world.chat.id), "Its summaries")
    leaf = client.follow(tree, "Open the originals")
    assert "The door code is 7391" in leaf
    anchor = link(leaf, "Its place").partition("#")[2]
    assert f'id="{anchor}"' in client.follow(leaf, "Its place")
    assert anchor in client.follow(leaf, "The summary above it")
