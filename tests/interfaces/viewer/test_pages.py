"""What the pages show and the forms do."""

import html

import pytest

from lossless_memory import Memory, StoreBusy
from lossless_memory.journal.scope_cache import open_store
from tests.interfaces.viewer.client import Client, field
from tests.interfaces.viewer.conftest import populate
from tests.support import user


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
        ("/search", {"q": "door", "since": "typed"}, 422, "is not a time"),
        ("/context", {"conversation": "typed"}, 404, "no conversation"),
        ("/context", {"conversation": "a/b & <c>", "budget": "typed"}, 422, "whole number"),
        ("/context", {"conversation": "a/b & <c>", "budget": "1", "q": "typed"}, 422, "needs"),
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
