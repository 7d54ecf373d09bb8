"""What a context recalls, and the arguments that steer it."""

import json

import pytest

from lossless_memory import BudgetTooSmall, InvalidInput, Memory
from lossless_memory.context.evidence.queries import kind_of
from tests.support import assistant, calling, chatter, result, system, user
from tests.validity import check_context


def texts(context):
    return [hit.text for hit in context.recalled]


@pytest.mark.parametrize(
    "text", ["ok thanks", "Good morning!", "how are you today?", "Thanks, that works 🙂", "👍"]
)
def test_small_talk_recalls_nothing(memory, chat, text):
    memory.conversation("old").extend(user(f"{text} That is order {n}.") for n in range(30))
    chat.extend([user("Where is order 3?"), assistant("At the depot."), user(text)])
    assert chat.context(8_000, query=text).recalled == ()
    assert chat.context(8_000, query=True).recalled == ()


@pytest.mark.parametrize(
    "text", ["ok, when does she get here?", "Thanks Marta", "weekend", "hi, who am I?", "no 7"]
)
def test_a_question_or_a_subject_is_no_small_talk(text):
    assert kind_of(text) != "chat"


@pytest.mark.parametrize("text", ["I see", "love it", "what's new?", "Good night, sleep well"])
def test_a_vague_remark_adds_little_however_well_it_matches(memory, chat, text):
    memory.conversation("old").extend(user(f"{text} That is order {n}.") for n in range(80))
    assert chat.context(8_000, query=text).tokens < 250


def test_weak_matches_add_little_unless_the_caller_lowers_the_floor(memory, chat):
    memory.conversation("old").extend(chatter(300))
    query = "Does a walrus ever hum sonatas about tulips near a depot?"
    assert chat.context(8_000, query=query).tokens < 600
    assert chat.context(8_000, query=query, recall={"min_score": 0}).tokens > 2_000


def test_the_open_request_is_no_rival_to_its_own_evidence(memory, chat):
    evidence = user("The kayak needs a new paddle. " * 19)
    memory.conversation("old").extend([*chatter(20), evidence])
    chat.append(user("Is my kayak in the old boat shed?"))
    assert "kayak" in "".join(texts(chat.context(8_000, query=True, profile=20)))


def test_prompts_and_edited_turns_are_never_recalled(memory, chat):
    old = memory.conversation("old")
    for number in (1111, 2222):
        old.sync([system("Never read an account number aloud."), user(f"Account number {number}.")])
    chat.append(user("What is my account number?"))
    assert texts(chat.context(1_000, query=True, recall={"min_score": 0})) == [
        "Account number 2222."
    ]
    assert texts(chat.context(1_000, query=True, recall={"role": "system"})) == []


def test_hits_come_in_order_of_time_and_a_replaced_one_is_marked(memory, chat):
    porto = memory.conversation("a").append(user("I live in Porto.", at="2025-01-05"))
    memory.conversation("b").append(user("I live in Lisbon now.", at="2025-06-05"))
    note = memory.remember("The user lives in Porto.", sources=[porto.id], at="2025-01-05")
    memory.supersede(note.id)
    chat.append(user("Where do I live?"))
    shown = chat.context(1_000, query=True).messages[0]["content"]
    assert shown.index("(a fact in this was later replaced): I live in Porto.") < shown.index(
        "Lisbon"
    )


def test_repeats_take_one_line(memory, chat):
    for day in (1, 2, 3):
        memory.conversation(str(day)).append(user("The boiler leaks.", at=f"2025-03-0{day}"))
    shown = chat.context(500, query="boiler").messages[0]["content"]
    assert shown.count("The boiler leaks.") == 1
    assert "said 3 times, last on 2025-03-03" in shown


def test_recall_takes_the_arguments_of_recall(memory, chat):
    memory.conversation("old").extend(chatter(100))
    memory.remember("Depot 3 is closed.", tags="depots")
    chat.append(user("depot 3"))

    def found(**recall):
        return texts(chat.context(8_000, query=True, recall=recall))

    assert len(found(k=3)) == 3
    assert found(tags="depots") == found(kinds=["note"]) == ["Depot 3 is closed."]
    assert found(min_score=0.999) == found(budget=0) == found(until="2001-01-01") == []
    assert 0 < len(found(budget=80)) < len(found())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recall": {"min_scor": 0.3}}, "Did you mean 'min_score'"),
        ({"recall": {"k": 0}}, "k must be"),
        ({"recall": 5}, "must be a dict"),
        ({"query": 5}, "query must be a string"),
        ({"system": ["Be brief."]}, "system must be a string"),
        ({"profile": "yes"}, "profile must be"),
        ({"profile": -1}, "profile must be"),
    ],
)
def test_a_bad_argument_is_named(chat, options, message):
    with pytest.raises(InvalidInput, match=message):
        chat.context(1_000, **options)


def test_a_follow_up_finds_its_subject_also_in_a_tool_loop(memory, chat):
    memory.conversation("old").extend(
        [*chatter(60), user("Ana's flight lands on Friday at 18:40.")]
    )
    chat.extend([user("My sister Ana is visiting."), assistant("Lovely!")])
    chat.append(user("when does she get here?"))
    first = chat.context(2_000, query=True)
    assert "Friday" in texts(first)[0]
    chat.extend([calling("a"), result("a", "Depot 3 ships order 1003.")])
    assert chat.context(2_000, query=True).messages[:-2] == first.messages


def test_a_conversation_without_a_request_has_no_query(memory, chat):
    memory.remember("Be brief.")
    assert chat.context(500, query=True).messages == []


def test_a_system_prompt_is_counted_and_not_stored(memory, chat):
    chat.extend([system("Be brief."), *chatter(60)])
    prompt = "Today is Friday. " * 50
    context = chat.context(800, system=prompt)
    check_context(memory, chat, context, 800)
    assert context.messages[:2] == [system("Be brief."), system(prompt)]
    assert chat.context(800, system=prompt, format="anthropic").system == f"Be brief.\n\n{prompt}"
    assert chat.context(800).tokens < context.tokens - 150
    assert not memory.grep("Friday")
    with pytest.raises(BudgetTooSmall, match="for the system prompt"):
        chat.context(200, system=prompt)


def test_the_profile_comes_early_and_keeps_the_prefix(memory, chat):
    memory.conversation("old").append(user("I'm allergic to peanuts. What is a good snack?"))
    memory.remember("Answer in metric units.", kind="preference")
    chat.extend([system("Be brief."), assistant("Hello."), user("How far is Rome?")])
    first = chat.context(1_000, profile=True)
    assert first.messages[1]["content"].startswith("<profile ")
    assert "- I'm allergic to peanuts." in first.messages[1]["content"]
    assert "- (note) Answer in metric units." in first.messages[1]["content"]
    assert "peanuts" not in json.dumps(chat.context(1_000).messages)

    chat.extend([assistant("900 km."), user("I'm allergic to shellfish.")])
    assert chat.context(1_000, profile=True).messages[: len(first.messages)] == first.messages
    chat.extend(chatter(101, start=1))
    later = chat.context(1_000, profile=True)
    check_context(memory, chat, later, 1_000)
    assert "shellfish" in later.messages[1]["content"].partition("</profile>")[0]
    assert chat.sync(later.messages) == []


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_the_profile_keeps_to_its_tokens_and_never_makes_a_budget_too_small(format):
    with Memory.open("memory://", embedder=None) as memory:
        for n in range(40):
            memory.remember(f"Prefers aisle seat {n} on line {n}.", kind="preference")
        chat = memory.conversation("chat")
        chat.extend(chatter(9))
        plain = chat.context(8_000, format=format).tokens
        assert 100 < chat.context(8_000, profile=150, format=format).tokens - plain <= 150
        with pytest.raises(BudgetTooSmall) as raised:
            chat.context(1, profile=5_000, format=format)
        for budget in range(raised.value.minimum, 700, 37):
            context = chat.context(budget, profile=5_000, format=format)
            check_context(memory, chat, context, budget, format)


@pytest.mark.parametrize("options", [{}, {"k": 5}, {"role": "user"}])
def test_with_k_or_a_filter_a_hit_brings_no_other_message(memory, chat, options):
    old = memory.conversation("old")
    old.extend([user("Where is the kayak?"), {"role": "assistant", "content": "Shed 4."}])
    asked = chat.context(2_000, query="kayak", recall={"min_score": 0.6, **options})
    assert ("Shed 4." in texts(asked)) == (not options)


@pytest.mark.parametrize("afterthought", ["thanks!", "hello??", "also, how deep do tulips go"])
def test_a_question_is_searched_for_though_another_message_follows_it(memory, chat, afterthought):
    memory.conversation("may").append(assistant("For the hallway paint I suggest Pigeon No. 25."))
    chat.extend([user("what was that hallway paint u suggested"), user(afterthought)])
    assert "Pigeon" in str(chat.context(8_000, query=True).messages)
