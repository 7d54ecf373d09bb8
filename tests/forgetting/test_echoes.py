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
