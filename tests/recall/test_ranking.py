"""What comes first, and what a score means."""

import pytest

from benchmarks.quality import datasets
from lossless_memory import Memory, evaluate
from tests.recall.helpers import say, texts
from tests.support import assistant, chatter, user

# Model-written. Each question shares no telling word with its answer, or shares more with another.
FACTS = {
    "I moved to Lisbon in May.": "which city do I live in now?",
    "My puppy chewed the sofa.": "dog damaged furniture",
    "I'm allergic to sesame and peanuts.": "Who has a food allergy?",
    "The food business permit runs out soon.": "licence expiry",
    "The code for the back door is 4417.": "How do I get in through the rear entrance?",
    "We get the keys on Monday.": "when do we get access?",
    "My sister works as a nurse.": "What is my sibling's job?",
    "I drive an old Volvo.": "what car do I have?",
    "The deployment failed because the disk was full.": "why did the release break?",
    "I play the cello in an orchestra.": "musical instrument",
    "I never drink coffee after noon.": "caffeine habits",
    "The rent is 900 euros a month.": "How much do we pay the landlord?",
}


@pytest.mark.parametrize("stored", ["messages", "notes"])
def test_meaning_finds_what_words_do_not(hybrid, stored):
    say(hybrid, *FACTS) if stored == "messages" else list(map(hybrid.remember, FACTS))
    assert [hybrid.recall(question)[0].text for question in FACTS.values()] == list(FACTS)


def test_scores_tell_a_match_from_a_near_miss_from_nonsense(hybrid):
    say(hybrid, *FACTS)
    queries = ("I moved to Lisbon", "relocating to Portugal", "zxqv plorb")
    match, near, nonsense = (hybrid.recall(query).best_score for query in queries)
    assert match > 0.9 > near > 0.4
    assert nonsense < 0.25


def test_nonsense_scores_low_among_messages_that_are_all_alike(hybrid):
    hybrid.conversation("chat").extend([*chatter(150), *map(user, FACTS)])
    assert hybrid.recall("zxqv plorb").best_score < 0.25


def test_a_neighbour_is_returned_only_if_it_may_be_the_answer(memory):
    say(memory, "Hello.", "What is your dog called?", "Biscuit.", "It rains.")
    assert texts(memory.recall("rains")) == ["It rains."]
    assert texts(memory.recall("My dog is called what?")) == [
        "What is your dog called?",
        "Biscuit.",
    ]


def test_an_answer_is_found_through_its_question(either):
    turns = [assistant("What is your dog called?"), user("Biscuit, after my gran's baking.")]
    either.conversation("chat").extend([*chatter(30), *turns, *chatter(30, 30)])
    assert turns[1]["content"] in texts(either.recall("What is my dog called?", k=2))


@pytest.mark.parametrize("query", ["vault", "deploy key", "Where is the deploy key kept?"])
def test_the_very_words_beat_a_likely_neighbour(either, query):
    needle = assistant("The deploy key is kept in the vault. Anything else?")
    thanks = user("I thank you, and I'll tell my friend in Porto about it tomorrow.")
    either.conversation("chat").extend([*chatter(61), needle, thanks, *chatter(60, 63)])
    assert either.recall(query)[0].text == needle["content"]


def test_a_note_that_names_the_speaker_is_preferred(either):
    say(either, "Hello.", name="Ana")
    either.remember("Carl likes green tea")
    note = either.remember("Ana likes green tea in the morning")
    assert either.recall("Does Ana like green tea?")[0].id == note.id


def test_a_named_speaker_is_preferred_but_not_required(memory):
    say(memory, "I adopted a cat.", name="Ana")
    say(memory, "I adopted a dog.", name="Ben")
    assert texts(memory.recall("What did Ben adopt?")) == ["I adopted a dog.", "I adopted a cat."]


def test_ties_go_by_journal_order(memory):
    said = [say(memory, "the same words", name=f"p{n}", conversation=f"c{n}")[0] for n in range(70)]
    assert [hit.id for hit in memory.recall("same words")] == [each.id for each in said[:10]]


def test_a_summary_does_not_crowd_out_its_originals(memory, chat):
    chat.extend(chatter(200))
    chat.context(600)
    assert memory.recall("order 1000", kinds="summary")
    for query in ("order 1000", "Which depot does order 1000 ship from?", "we agreed to check it"):
        assert {hit.record.type for hit in memory.recall(query)} == {"message"}


def test_a_summary_is_found_by_what_it_alone_says():
    with Memory.open("memory://", embedder=None, llm=lambda _: "They discussed logistics.") as m:
        m.conversation("chat").extend(chatter(60))
        m.conversation("chat").context(600)
        assert m.recall("logistics")[0].record.type == "summary"


def test_notes_and_sources_rank_beside_messages(either):
    either.conversation("chat").extend([*chatter(60), user("I saw a ferry."), *chatter(20, 61)])
    note = either.remember("The ferry to Cacilhas leaves at nine.")
    source = either.memorize("Timetable. The tram to Belem leaves at ten.")
    assert either.recall("When does the ferry to Cacilhas leave?")[0].id == note.id
    assert either.recall("When does the tram leave?")[0].id == source.id
    assert either.recall("Did I see a ferry?")[0].text == "I saw a ferry."


def test_deep_takes_a_second_look(hybrid):
    hybrid.conversation("chat").extend([*chatter(40), *map(user, FACTS)])
    found = hybrid.recall("What is my sibling's job?", k=45, deep=True)
    assert found[0].text == "My sister works as a nurse."
    assert found.attempted["deep"] == "ok"
    assert "deep" in found[0].signals
    assert len(found) == 45
    assert [hit.score for hit in found] == sorted((hit.score for hit in found), reverse=True)


def test_deep_says_when_it_cannot_look(memory):
    say(memory, "the ferry")
    found = memory.recall("ferry", deep=True)
    assert texts(found) == ["the ferry"]
    assert found.attempted["deep"] == "error"
    assert "ONNX" in found.errors["deep"]


def test_locomo_evidence_is_found_without_an_embedder(memory, data):
    shares = []
    for chat in datasets.load(data, "locomo"):
        memory.scope(chat.name).conversation("chat").extend(chat.messages)
        shares += [
            trial.recall for trial in evaluate(memory.scope(chat.name), chat.questions).trials
        ]
    assert sum(shares) / len(shares) >= 0.79


def test_locomo_evidence_is_found_with_the_embedder(hybrid, data):
    chat = datasets.load(data, "locomo")[0]
    hybrid.conversation("chat").extend(chat.messages)
    assert evaluate(hybrid, chat.questions).recall >= 0.8
    assert hybrid.recall("zxqv plorb").best_score < 0.3


def test_without_vectors_a_question_reaches_related_words(memory):
    cats = user("Our two cats sleep on the radiator.")
    memory.conversation("chat").extend([*chatter(60), cats, *chatter(60, 61)])
    found = memory.recall("Do I have any pets?")
    assert found[0].text == cats["content"]
    assert found[0].signals["related"] > 0
    assert not memory.recall("pets")
    assert not memory.recall("Do I have any pets?", mode="full_text")
