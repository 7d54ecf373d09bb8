import json

import pytest

from lossless_memory import InvalidInput, Memory
from tests.support import assistant, calling, chatter, result, user


def texts(memory, ids):
    return [memory.get(id).text for id in ids]


def test_a_receipt_lists_the_reply_that_repeats_it_and_echoes_takes_it_too(url):
    with Memory.open(url, embedder=None) as memory:
        chat = memory.conversation("c")
        said, reply, *others = chat.extend(
            [
                user("I was diagnosed with diabetes last spring."),
                assistant("Sorry to hear that. Diabetes can be managed well."),
                user("When does the ferry leave?"),
                assistant("At nine, from spring on."),
            ]
        )
        later = memory.conversation("d").append(assistant("Given your diabetes, skip dessert."))
        note = memory.remember("Was advised to skip dessert", sources=later.id)

        plan = memory.forget(said.id, dry_run=True)
        assert (plan.ids, plan.echoes) == ((said.id,), (reply.id, later.id))
        assert reply.id in str(plan)
        receipt = memory.forget(said.id, echoes=True)
        assert (receipt.ids, receipt.echoes) == ((said.id, reply.id, later.id, note.id), ())
        assert not memory.grep("iabetes")
        assert chat.messages() == others


def test_without_the_option_echoes_stay_and_can_be_forgotten_by_their_ids(memory, chat):
    said, reply = chat.extend([user("I have diabetes."), assistant("Noted: you have diabetes.")])
    receipt = memory.forget(said.id)
    assert (receipt.echoes, chat.messages()) == ((reply.id,), [reply])
    assert memory.forget(*receipt.echoes).ids == (reply.id,)


def test_a_notes_echoes_are_what_it_came_from_the_replies_and_the_request_itself(memory, chat):
    chat.extend(chatter(20))
    said = chat.extend(
        [
            user("By the way, I have diabetes."),
            calling("c1", arguments=json.dumps({"fact": "diabetes"})),
            result("c1", "Stored."),
            assistant("I will keep your diabetes in mind."),
            user("Book the ferry."),
            user("Forget that I have diabetes."),
        ]
    )
    note = memory.remember("The user has diabetes", sources=said[0].id)
    assert memory.forget(note.id).echoes == tuple(said[n].id for n in (0, 1, 3, 5))


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("我有糖尿病。", "好的，我记住了你有糖尿病。"),
        ("Mein Türcode ist 4711.", "Verstanden, 4711."),
        ("My PIN is 8842", "Saved 8842."),
    ],
)
def test_any_script_and_a_bare_number_are_found(memory, chat, said, reply):
    first, _, *_ = chat.extend([user(said), assistant(reply), *chatter(6)])
    assert texts(memory, memory.forget(first.id).echoes) == [reply]


@pytest.mark.parametrize("count", [4, 60])
def test_shared_phrasing_and_small_talk_are_no_echo(memory, chat, count):
    said = chat.extend([*chatter(count), user("Thanks, that's great!"), assistant("Great!")])
    for message in (said[0], said[2], said[-2]):
        assert memory.forget(message.id, dry_run=True).echoes == ()


def test_earlier_messages_on_the_subject_sources_and_other_scopes_stay(memory, chat):
    chat.append(user("My aunt wrote a cookbook for people with diabetes."))
    again, said = chat.extend([user("I've got diabetes!"), user("I have diabetes.")])
    memory.memorize("A leaflet on diabetes.")
    memory.scope("other").conversation("c").append(assistant("You have diabetes."))
    assert memory.forget(said.id, echoes=True).ids == (again.id, said.id)


def test_echoes_must_be_true_or_false(memory, chat):
    said = chat.append(user("I have diabetes."))
    with pytest.raises(InvalidInput, match="echoes"):
        memory.forget(said.id, echoes="no")


def test_the_tool_shows_echoes_and_takes_them(memory, chat):
    said, reply = chat.extend([user("I have diabetes."), assistant("Noted: you have diabetes.")])
    tools = memory.tools(forget=True)
    plan = tools.call("forget", {"memory_id": said.id, "dry_run": True})
    assert (plan["echoes"], "echoes" in plan["hint"]) == ([reply.id], True)
    done = tools.call("forget", {"memory_id": said.id, "echoes": True})
    assert (done["ids"], done["echoes"]) == ([said.id, reply.id], [])


@pytest.mark.parametrize(
    ("said", "other"),
    [
        ("I'm allergic to peanuts.", "Her son Leo is allergic to peanuts and carries an EpiPen."),
        ("I'm allergic to peanuts.", "Her son is allergic to peanuts."),
        ("My son is allergic to peanuts.", "Allergic to peanuts."),
        ("I'm allergic to peanuts.", "Not allergic to peanuts."),
        ("I'm allergic to peanuts.", "Allergic to peanuts. Lives in Ghent."),
        ("Marta can eat hazelnut pralines.", "Marta can't eat hazelnut pralines."),
        ("我对花生过敏。", "儿子对花生过敏。"),
    ],
)
def test_a_note_that_may_hold_another_fact_is_listed_and_stays(memory, chat, said, other):
    message, note = chat.append(user(said)), memory.remember(other)
    receipt = memory.forget(message.id, echoes=True)
    assert (receipt.ids, receipt.related) == ((message.id,), (note.id,))
    assert note.id in str(receipt)


@pytest.mark.parametrize("who", ["My son", "He"])
def test_a_later_turn_about_someone_else_stays_with_its_reply(memory, chat, who):
    said = chat.append(user("I'm allergic to peanuts."))
    later = [
        user(f"{who} is allergic to peanuts too."),
        assistant("So allergic to peanuts as well."),
    ]
    kept = memory.conversation("later").extend(later)
    receipt = memory.forget(said.id, echoes=True)
    assert (receipt.ids, receipt.related) == ((said.id,), tuple(each.id for each in kept))


def test_a_note_that_says_one_sentence_of_a_long_message_is_an_echo(memory, chat):
    said = chat.append(user("Book the ferry to Harwich for Tuesday. I'm allergic to peanuts. Ta!"))
    note = memory.remember("The user is allergic to peanuts", pinned=True)
    assert memory.forget(said.id, echoes=True).ids == (said.id, note.id)


@pytest.mark.parametrize("token", ["tok_9f8a7b6c5d4e", "ZEBRA-4711-QUARTZ", "4111111111111111"])
def test_an_exact_copy_of_a_rare_string_is_an_echo_however_far_away(memory, chat, token):
    filler = " ".join(message["content"] for message in chatter(12))
    said = chat.append(user(f"{filler} The staging token is {token}. {filler}"))
    chat.extend(chatter(12, 40))
    arguments = json.dumps({"command": f"cd shop\nTOKEN={token} ./deploy"})
    call = chat.append(calling("a", arguments=arguments))
    assert call.id in memory.forget(said.id, echoes=True).ids
    assert not memory.grep(token)


def test_a_string_that_a_tool_gave_first_is_only_related(memory, chat):
    *_, output, said = chat.extend(
        [calling("a"), result("a", "HEAD is 9fceb02d0ae5"), user("Why did 9fceb02d0ae5 break CI?")]
    )
    receipt = memory.forget(said.id, echoes=True)
    assert (receipt.ids, receipt.related) == ((said.id,), (output.id,))


def test_a_conversations_receipt_lists_what_repeats_it_elsewhere(memory, chat):
    chat.extend([user("I have diabetes."), assistant("Noted: you have diabetes.")])
    note = memory.remember("Has diabetes")
    assert chat.forget(dry_run=True).echoes == chat.forget().echoes == (note.id,)


def test_a_notes_other_versions_are_related(memory):
    old, new = memory.remember("Porto", key="home"), memory.remember("Lisbon", key="home")
    assert memory.forget(new.id, dry_run=True).related == (old.id,)


@pytest.mark.parametrize("others", [0, 4, 40])
def test_a_word_that_most_of_a_small_scope_repeats_is_an_echo(memory, chat, others):
    memory.conversation("other").extend(chatter(others))
    said = [user("My door code is 4711"), assistant("Got it, 4711."), user("What's my code?")]
    stored = chat.extend([*said, assistant("It is 4711."), user("Again?"), assistant("4711.")])
    memory.forget(stored[0].id, echoes=True)
    assert [message.text for message in chat.messages()] == ["What's my code?", "Again?"]
