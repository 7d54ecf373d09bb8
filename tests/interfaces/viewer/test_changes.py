"""Correcting and forgetting do what the page says, and the page says what they did."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.interfaces.viewer.client import Client, field, link, words
from tests.support import calling, chatter, result, user

ALLERGY, TOWN = "I'm allergic to peanuts.", "I live in Porto."


@pytest.fixture
def client(memory):
    return Client(memory)


def profile(memory):
    return [entry.text for entry in memory.profile()]


def test_one_statement_of_a_message_is_corrected_with_its_history(memory, chat, client):
    said = chat.append(user(f"{ALLERGY} {TOWN}"))
    town = {"id": said.id, "start": said.text.index(TOWN)}
    assert f'id="statement-{town["start"]}"' in client.follow(client.page("/"), "Source")
    assert client.submit("/correct", text=TOWN, **town).status_code == 422
    corrected = words(client.submit("/correct", text="I live in Faro.", **town).text)
    assert re.search(f"It replaced statement .* {TOWN}", corrected)
    assert profile(memory) == [ALLERGY, "I live in Faro."]
    assert client.submit("/correct", text="Too late.", **town).status_code == 409
    assert "Faro" in words(client.page("/forget", id=said.id)).partition("What stays")[0]


def test_a_correction_keeps_who_said_it(memory, chat, client):
    said = chat.extend([user(ALLERGY, name="Ana"), user(TOWN, name="Bo")])[1]
    offered = re.search("<textarea[^>]*>([^<]*)", client.page("/record", id=said.id))[1]
    assert client.submit("/correct", id=said.id, start=0, text=offered).status_code == 422
    client.submit("/correct", id=said.id, start=0, text=offered.replace("Porto", "Faro"))
    assert list(map(str, memory.profile())) == [f"Ana: {ALLERGY}", "Bo: I live in Faro."]


def test_one_statement_is_retired_and_restored(memory, chat, client):
    said = chat.append(user(f"{ALLERGY} {TOWN}"))
    page = client.submit("/retire", id=said.id, start=0).text
    assert profile(memory) == [TOWN]
    client.submit("/restore", id=field(page[page.index('action="/restore"') :], "id"))
    assert profile(memory) == [ALLERGY, TOWN]


@pytest.mark.parametrize("action", ["/correct", "/retire"])
def test_a_passage_that_only_a_context_quotes_can_be_changed(memory, chat, client, action):
    def sent():
        return [entry.text for entry in chat.context(2_000, profile=True, dry_run=True).profile]

    remark = "What time does the ferry leave on Sunday?"
    memory.conversation("earlier").append(user(remark))
    chat.append(user("Hello."))
    assert (profile(memory), sent()) == ([], [remark])
    page = client.follow(client.page("/context", conversation=chat.id, profile=1), "Source")
    form = {name: field(page, name) for name in ("id", "start", "end")} | {"text": "On Monday."}
    assert client.submit(action, **form).status_code == 200
    assert sent() == (["On Monday."] if action == "/correct" else [])
    assert client.submit("/correct", **form).status_code == 409


def test_a_corrected_note_goes_with_its_source(memory, chat, client):
    said = chat.append(user("The door code is 7391."))
    typo = memory.remember("Dor code 7391", sources=said.id)
    client.submit("/correct", id=typo.id, text="Door code 7391")
    client.submit(
        "/forget", id=said.id, preview=field(client.page("/forget", id=said.id), "preview")
    )
    assert memory.grep("7391") == []


def test_a_text_that_another_note_has_still_reaches_the_profile(memory, client):
    memory.remember("Drinks tea"), memory.remember("Eats fish")
    client.submit("/add", text="Drinks tea", kind="preference")
    old = memory.remember("Eats meat", kind="profile")
    client.submit("/correct", id=old.id, text="Eats fish")
    assert profile(memory) == ["Drinks tea", "Eats fish"]
    assert "there already" in client.submit("/add", text="Drinks tea", kind="preference").text
    assert "was added" in client.submit("/add", text="Something new").text


def test_restoring_a_corrected_note_offers_to_retire_what_replaced_it(memory, client):
    old = memory.remember("Porto")
    memory.correct(memory.correct(old.id, "Faro").id, "Braga")
    page = client.submit("/restore", id=old.id).text
    assert re.search("Its replacement holds too .* Braga Retire the replacement", words(page))
    client.submit("/retire", id=field(page, "id"))
    assert [note.text for note in memory.notes()] == ["Porto"]
    assert "holds too" not in client.page("/record", id=old.id)


def test_a_conversations_preview_shows_all_that_goes(memory, client):
    said = memory.conversation("first").extend(chatter(100))
    said += memory.conversation("second", continues="first").extend(chatter(20, 100))
    notes = [memory.remember(f"Noted {n}.", sources=said[n].id) for n in (0, 110)]
    pages = [client.page("/forget", conversation="second", page=n) for n in (1, 2, 3)]
    shown = [id for page in pages for id in re.findall(r'/record\?[^"]*id=(\w+)', page)]
    assert shown == [each.id for each in (*notes, *said)]
    assert "Forget the conversation second" in words(pages[0])
    assert "The conversation first shares 100 messages" in words(pages[0])
    assert "id=second" in link(pages[0], "Keep it")


def test_a_preview_shows_what_stays(memory, chat, client):
    token = "ghx_9f8Ke2LmQ0zT4bVw7Yd1"
    said = chat.append(user(f"{'Here is more about the deploy. ' * 30} Use {token} for it."))
    chat.extend(
        [*chatter(6, 1), calling("c1", arguments=f'{{"key": "{token}"}}'), result("c1", "ok")]
    )
    preview = client.page("/forget", id=said.id)
    assert re.search(f"What stays .* seems to repeat it .*{token}", words(preview))
    preview = client.follow(preview, "what repeats it too")
    client.submit("/forget", id=said.id, echoes=1, preview=field(preview, "preview"))
    assert memory.grep(token) == []
    new = memory.correct(memory.remember("PIN 4711").id, "No digits")
    assert re.search("What stays .* PIN 4711", words(client.page("/forget", id=new.id)))


@pytest.mark.parametrize(
    ("action", "message"), [("/forget", "It was forgotten"), ("/correct", "It was corrected")]
)
def test_a_double_click_acts_once_and_gets_one_message(memory, client, action, message):
    id = memory.remember("Porto").id
    page = client.page("/forget", id=id)
    form = {name: field(page, name) for name in ("preview", "once")} | {"id": id, "text": "Faro"}
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: client.submit(action, **form).text, range(2)))
    assert all(message in answer for answer in answers)
    assert len(memory.notes()) == (action == "/correct")


def test_forgetting_what_another_tab_has_forgotten_says_so(memory, client):
    id = memory.remember("Porto").id
    preview = field(client.page("/forget", id=id), "preview")
    memory.forget(id)
    assert "It is forgotten." in client.submit("/forget", id=id, preview=preview).text


@pytest.mark.parametrize("path", ["/", "/notes"])
def test_read_only_says_how_to_make_a_change(memory, path):
    page = words(Client(memory, read_only=True).page(path))
    assert "without --read-only" in page
    assert "add a note" not in page.lower()
