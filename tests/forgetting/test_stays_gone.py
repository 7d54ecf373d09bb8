"""What was forgotten is not stored again, in whichever shape it returns, and new words are."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Conflict, Memory, Note
from lossless_memory.adapter import formats
from tests.forgetting.hosts import codex_log
from tests.importing.transcripts.samples import write
from tests.messages.formats.histories import WRITERS, Exchange, written
from tests.support import assistant, calling, result, system, user

PROMPT = system("Never give dosage advice.")
OLD = [PROMPT, user("hi"), assistant("hello"), user("My PIN is 4711."), assistant("Saved.")]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def texts(messages):
    return [message.text for message in messages]


@pytest.fixture(params=["today", "earlier release"])
def release(request, monkeypatch):
    """Also with tombstones as earlier releases wrote them: one fingerprint, and no more."""

    def remains(record, _):
        fields = {} if isinstance(record, Note) else record._tombstone_fields()
        return {name: value for name, value in fields.items() if name != "pieces"}

    if request.param == "earlier release":
        monkeypatch.setattr("lossless_memory.forgetting.erasure._remains", remains)


def turn(kind, n):
    """Messages that each hold a word of their own, such as `w3x`."""
    a, b, c = (f"w{n}{letter}" for letter in "xyz")
    arguments = json.dumps({"q": a})
    use = {"type": "tool_use", "id": f"t{n}", "name": "f", "input": {"q": a}}
    outputs = [{"type": "tool_result", "tool_use_id": f"t{n}", "content": b}]
    thinking = {"type": "thinking", "thinking": f"On {a}", "signature": "c2ln"}
    return {
        "user": [user(f"Say {a}\n\nand more.")],
        "named": [user(f"I am {a}.", name="Ana")],
        "reply": [assistant(f"Reply {a}")],
        "system": [system(f"Mind {a}")],
        "image": [user([{"type": "text", "text": f"See {a}"}, IMAGE])],
        "calls": [
            calling(f"c.{n}", f"d{n}", text=f"Looking {a}", arguments=arguments),
            result(f"c.{n}", b),
            result(f"d{n}", c),
        ],
        "blocks": [assistant([thinking, use]), user(outputs)],
        "unanswered": [calling(f"e{n}", text=f"Trying {a}")],
    }[kind]


KINDS = ["user", "named", "reply", "system", "image", "calls", "blocks", "unanswered"]


@settings(max_examples=80)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=5), st.data())
def test_our_context_in_any_format_brings_nothing_back(kinds, data):
    said = [user("Hello"), *(message for n, kind in enumerate(kinds) for message in turn(kind, n))]
    format = data.draw(st.sampled_from(formats.JSON_FORMATS))
    with Memory.open("memory://", embedder=None) as memory:
        chat = memory.conversation("c")
        stored = chat.extend([*said, user("Bye")])
        held = chat.context(9_000, format=format).messages
        doomed = data.draw(st.lists(st.sampled_from(stored), min_size=1, max_size=3))
        memory.forget(*(message.id for message in doomed))
        left = chat.messages(active=True)
        assert texts(chat.sync([*held, assistant("New")])) == ["New"]
        assert chat.sync([*held, assistant("New")]) == []
        assert chat.messages(active=True)[:-1] == left


@pytest.mark.parametrize("format", formats.JSON_FORMATS)
@pytest.mark.parametrize("doomed", [(2,), (3,), (2, 3), (2, 4)])
def test_a_reply_with_calls_is_known_though_a_result_is_forgotten(memory, chat, format, doomed):
    stored = chat.extend([user("Hello"), *turn("calls", 0), user("Bye")])
    held = chat.context(9_000, format=format).messages
    memory.forget(*(stored[n].id for n in doomed))
    assert texts(chat.sync([*held, assistant("New")])) == ["New"]


@pytest.mark.parametrize("doomed", [*((n,) for n in range(1, 11)), (7, 9)])
def test_what_a_forget_keeps_out_of_the_context_stays_on_the_branch(memory, chat, doomed):
    rounds = [[("c1", "tides", "High."), ("c2", "tides", "Low.")], [("c3", "tides", "Slack.")]]
    stored = chat.extend(written("responses", Exchange("Tides?", "Noon.", rounds, thinks=True)))[1:]
    memory.forget(*(stored[n].id for n in doomed))
    left = chat.messages(active=True)
    held = chat.context(9_000, format="responses").messages
    assert texts(chat.sync([*held, user("New")])) == ["New"]
    assert chat.messages(active=True)[:-1] == left


@pytest.mark.parametrize("format", ["openai", "gemini"])
@pytest.mark.parametrize("doomed", [(2,), (3,), (6,), (6, 8)])
def test_reasoning_items_around_a_forgotten_message_keep_their_place(memory, chat, format, doomed):
    first = Exchange("Tides?", "At noon.", [[("c1", "tides", "High.")]], thinks=True)
    said = written("responses", first, Exchange("Winds?", "Calm.", thinks=True))
    stored = chat.extend(said)[1:]
    held = chat.context(9_000, format=format).messages
    memory.forget(*(stored[n].id for n in doomed))
    left = chat.messages(active=True)
    assert texts(chat.sync([*held, user("New")])) == ["New"]
    assert chat.messages(active=True)[:-1] == left


@pytest.mark.parametrize("format", formats.JSON_FORMATS)
def test_a_named_speakers_message_stays_forgotten(release, memory, chat, format):
    said = chat.append(user("My PIN is 4711.", name="Ana"))
    held = chat.context(1000, format=format).messages
    memory.forget(said.id)
    assert texts(chat.sync([*held, assistant("Sure.")])) == ["Sure."]


def test_a_forgotten_message_is_cut_out_of_what_the_host_joined_it_with(release, memory, chat):
    stored = chat.sync([user("Before"), user("My PIN is 4711.")])
    memory.forget(stored[1].id)
    joined = [user("Before\n\nMy PIN is 4711.\n\nAnd after")]
    assert texts(chat.sync(joined)) == ["And after"]
    assert (chat.sync(joined), texts(chat.messages(active=True))) == ([], ["Before", "And after"])


@pytest.mark.parametrize("sweep", ["conversation", "retention", "scope"])
@pytest.mark.parametrize("kept", [[PROMPT], OLD], ids=["cleared", "still held"])
def test_the_hosts_live_prompt_is_stored_again_after_a_sweep(release, memory, chat, sweep, kept):
    chat.sync([message | {"at": "2020-01-01"} for message in OLD])
    {
        "conversation": chat.forget,
        "retention": lambda: memory.forget(before="2024-01-01"),
        "scope": memory.forget_scope,
    }[sweep]()
    assert chat.sync(OLD) == []
    chat.sync([*kept, user("How much ibuprofen?")])
    assert chat.context(2000).messages == [PROMPT, user("How much ibuprofen?")]


def test_a_prompt_that_was_forgotten_by_its_id_stays_so(release, memory, chat):
    memory.forget(chat.sync(OLD)[0].id)
    assert texts(chat.sync([*OLD, user("More")])) == ["More"]


def test_a_new_conversation_may_open_with_a_line_of_the_forgotten_one(release, chat):
    chat.sync(OLD)
    chat.forget()
    assert texts(chat.sync([OLD[3]])) == ["My PIN is 4711."]


def test_a_returning_user_may_open_as_before_and_the_old_history_still_stays_gone(release, chat):
    more = [user("And my code is 12."), assistant("Saved too.")]
    chat.sync([*OLD, *more])
    chat.forget()
    chat.sync(OLD[:2])
    assert chat.context(2000).messages == OLD[:2]
    assert texts(chat.sync(OLD[:3])) == ["hello"]
    assert chat.sync([*OLD, *more]) == []


@pytest.mark.parametrize("greets", [True, False])
def test_a_returning_user_may_ask_the_same_things_again(chat, greets):
    opening = OLD[1:3] if greets else [user("A table, please."), assistant("For how many people?")]
    said = [PROMPT, *opening, user("two of us"), assistant("At what time?"), user("7pm please")]
    chat.sync(said)
    chat.forget()
    for stop in (2, 4, 6):
        chat.sync(said[:stop])
        assert chat.context(2000).messages == said[:stop]


def test_a_returning_user_gets_the_same_greeting_and_goes_another_way(chat):
    chat.sync(OLD)
    chat.forget()
    new = [*OLD[:3], user("What is new?"), OLD[4]]
    for stop in (2, 4, 5):
        chat.sync(new[:stop])
    assert chat.context(2000).messages == new


@pytest.mark.parametrize("change", [{}, {"name": "Ana"}, {"id": "3f2b8c1e-7a4d-4e9b"}])
@pytest.mark.parametrize("first", [OLD[1], user("Edited")])
def test_sync_warns_of_a_replay_and_of_nothing_else(memory, chat, caplog, change, first):
    history = [*OLD[1:3], OLD[3] | change, OLD[4]]
    pin = chat.sync(history)[2]
    held = chat.context(2000, format="anthropic").messages if "name" in change else history
    memory.forget(pin.id)
    chat.sync([first, *held[1:]])
    assert caplog.text.count("1 of the messages for the conversation 'chat' were forgotten") == 1
    caplog.clear()
    chat.sync([*OLD[1:3], OLD[4], user("More")])
    assert not caplog.text


def test_an_opening_message_that_the_host_still_holds_is_a_replay(release, chat):
    chat.sync(OLD[3:4])
    chat.append(OLD[4])
    chat.forget()
    assert chat.sync(OLD[3:4]) == []


@pytest.mark.parametrize("answer", [[], [assistant("Ordered.")]])
def test_forgotten_words_in_answer_to_a_new_reply_are_new(release, memory, chat, answer):
    old = [user("Book a table"), assistant("For two?"), user("yes"), assistant("Booked.")]
    memory.forget(chat.sync(old)[2].id)
    assert texts(chat.sync([user("Book a seat"), *old[1:]])) == ["Book a seat"]
    edited = [user("Order pizza"), assistant("Large?"), user("yes"), *answer]
    assert [message.raw for message in chat.sync(edited)] == edited


@pytest.mark.parametrize("format", formats.JSON_FORMATS)
def test_an_image_that_a_forgotten_message_had_too_stays_with_its_own(memory, chat, format):
    said = [*turn("image", 1), *turn("reply", 2), *turn("image", 3), *turn("reply", 4)]
    stored = chat.extend([user("Hello"), assistant("Hi"), *said])
    held = chat.context(9_000, format=format).messages
    memory.forget(stored[0].id, stored[4].id)
    left = chat.messages(active=True)
    assert texts(chat.sync([*held, user("New")])) == ["New"]
    assert chat.messages(active=True)[:-1] == left


def test_a_chunk_that_keeps_the_start_of_a_word_goes_with_the_chunk_before(memory, chat):
    chunks = ["The code is 47", "", "11, as agreed.", " Bye."]
    stored = chat.extend([{"role": "model", "parts": [{"text": text}]} for text in chunks])
    assert memory.forget(stored[0].id).ids == (stored[0].id, stored[2].id)
    assert texts(chat.messages()) == ["", " Bye."]


def test_the_start_of_a_word_goes_past_a_forgotten_chunk_and_with_old_age(memory, chat):
    def chunk(text, day, **more):
        return {"role": "model", "parts": [{"text": text, **more}], "at": f"2020-01-0{day}"}

    stored = chat.extend([chunk("Zanzibar7", 1), chunk("Hm.", 1, thought=True), chunk("12.", 3)])
    memory.forget(stored[1].id)
    assert memory.forget(before="2020-01-02").ids == (stored[0].id, stored[2].id)
    assert not memory.grep("Zanzibar7")


def test_a_stock_reply_to_new_words_is_new(release, chat):
    chat.sync(OLD[3:])
    chat.forget()
    assert texts(chat.sync([user("Keep this."), OLD[4]])) == ["Keep this.", "Saved."]


@pytest.mark.parametrize("call", ["append", "extend", "sync"])
def test_new_words_under_a_forgotten_id_are_stored(release, chat, call, caplog):
    old, new = user("An old question.", id="m1"), user("A new question.", id="m1")
    chat.append(old)
    chat.forget()
    for _ in range(2):
        getattr(chat, call)(new if call == "append" else [new])
    assert chat.extend([old]) == []
    assert "1 of the messages for the conversation 'chat' were forgotten" in caplog.text
    with pytest.raises(Conflict, match="forgotten"):
        chat.append(old)
    assert texts(chat.messages()) == texts(chat.messages(active=True)) == ["A new question."]


def test_a_copy_with_the_same_long_id_is_not_stored_in_another_conversation(release, memory, chat):
    history = [user("My PIN is 4711.", id="3f2b8c1e-7a4d-4e9b"), assistant("Saved.", id="m2")]
    memory.forget(*(message.id for message in chat.sync(history)))
    assert texts(memory.conversation("synced").sync(history)) == ["Saved."]
    assert texts(memory.conversation("extended").extend(history)) == ["Saved."]


@pytest.mark.parametrize("first", [False, True])
def test_an_import_with_the_other_redact_brings_nothing_back(release, memory, tmp_path, first):
    file = write(tmp_path / "chat.jsonl", [*OLD[1:3], user("zebra DB_PASSWORD=Tr0ub4dor9xQ")])
    memory.import_file(file, redact=first)
    memory.forget(memory.grep("zebra")[0].id)
    assert memory.import_file(file, redact=not first)[0].added == 0


@pytest.mark.parametrize("dated", [False, True])
def test_a_file_under_another_name_brings_nothing_back(release, memory, tmp_path, dated):
    rows = [m | ({"at": f"2020-01-0{n}"} if dated else {}) for n, m in enumerate(OLD, 1)]
    memory.import_file(write(tmp_path / "chat.jsonl", rows))
    memory.forget(memory.grep("4711")[0].id)
    copy = write(tmp_path / "copy.jsonl", rows)
    assert [memory.import_file(copy)[0].added for _ in range(2)] == [4, 0]
    assert not memory.grep("4711")


def test_a_fork_shares_the_messages_that_it_copies(release, memory, tmp_path):
    shared = ["We buy Kestrel.", "Done."]
    original = codex_log("aaaa1111", "2020-05-04", [*shared, "Only in the original", "Fine."])
    memory.import_file(write(tmp_path / "one.jsonl", original))
    memory.forget(memory.grep("Kestrel")[0].id)
    for own in (["Try this.", "Done."], ["Try this.", "Done.", "And that."]):
        fork = codex_log("bbbb2222", "2020-05-05", [*shared, *own], forked_from_id="aaaa1111")
        [imported] = memory.import_file(write(tmp_path / "two.jsonl", fork))
        branch = memory.conversation(imported.conversation).messages(active=True)
        assert texts(branch) == ["Done.", *own]
    assert not memory.grep("Kestrel")


@pytest.mark.parametrize("redact", [False, True])
def test_a_forgotten_memory_is_not_imported_again_until_it_changes(
    release, memory, tmp_path, redact
):
    def export(text, day):
        row = {"id": "a1", "memory": text, "updated_at": f"{day}T10:00:00Z"}
        return write(tmp_path / "mem0.json", [{"results": [row]}])

    file = export("Uses DB_PASSWORD=Tr0ub4dor9xQ", "2024-01-01")
    memory.import_file(file, redact=redact)
    memory.forget(memory.notes()[0].id)
    assert memory.import_file(file, redact=not redact)[0].added == 0
    assert memory.import_file(export("Uses a passkey", "2024-02-01"))[0].added == 1


@settings(max_examples=60)
@given(*[st.sampled_from(list(WRITERS))] * 2, st.booleans(), st.data())
def test_our_context_that_stops_anywhere_stores_nothing_twice(source, format, image, data):
    """The calls and the images are all equal, and Gemini's calls have no ids."""

    def exchange(n):
        rounds = [[(f"c{n}{k}{j}", "tides", f"o{n}{k}{j}") for j in range(2 - k)] for k in range(2)]
        return Exchange(f"Question {n}?", f"Answer {n}.", rounds, image=image, thinks=bool(n))

    with Memory.open("memory://", embedder=None) as memory:
        chat = memory.conversation("c")
        stored = chat.extend(written(source, exchange(0), exchange(1)))
        held = chat.context(90_000, format=format).messages
        for message in data.draw(st.lists(st.sampled_from(stored[1:]), max_size=2)):
            memory.forget(message.id)
        cut = held[: data.draw(st.integers(2, len(held)))]
        assert texts(chat.sync([*cut, user("New")])) == ["New"]


def test_after_the_same_opening_a_later_line_of_a_forgotten_conversation_is_new(chat):
    opening = [user("What is on today?"), assistant("You have no events today.")]
    chat.sync([*opening, user("Add lunch."), assistant("At noon?"), user("yes"), assistant("Ok.")])
    chat.forget()
    chat.sync(opening[:1])
    assert texts(chat.sync([*opening, user("yes")])) == [opening[1]["content"], "yes"]
