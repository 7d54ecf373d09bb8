from datetime import timedelta

import pytest

from lossless_memory import InvalidInput, Memory
from lossless_memory.facts.statements import index
from lossless_memory.text import times
from tests.support import user


@pytest.fixture
def memory():
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


def say(memory, *texts):
    return memory.conversation("c").extend(map(user, texts))


def texts(memory, **options):
    return [entry.text for entry in memory.profile(**options)]


def test_it_has_the_current_notes_and_the_users_statements_with_their_sources(url):
    with Memory.open(url, embedder=None) as memory:
        allergy, other = say(memory, "Hi! I'm allergic to peanuts. What is satay?", "Tea, please.")
        note = memory.remember("Likes tea", kind="preference", sources=other.id)
        memory.remember("The depot is in Leeds")
        memory.supersede(memory.remember("Likes coffee", kind="preference").id)
        assert [(e.id, e.text, e.kind, e.sources) for e in memory.profile()] == [
            (allergy.id, "I'm allergic to peanuts.", "profile", (allergy.id,)),
            (note.id, "Likes tea", "preference", (other.id,)),
        ]
        memory.forget(allergy.id, other.id)
        assert memory.profile() == []


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Always answer in metric.", None),
        ("please never call me Bob", None),
        ("From now on, reply in German.", None),
        ("Can you always cite your sources?", None),
        ("I’m vegetarian.", None),
        ("I don't drink.", None),
        ("Remember to always run the tests.", None),
        ("Please don't use emojis in your replies.", None),
        ("I have a severe shellfish allergy.", None),
        ('Never use the word "delve".', None),
        ("I'm vegan, so what should I cook tonight?", ["I'm vegan"]),
        ("My name is Sam and I live in Oslo.", ["My name is Sam", "I live in Oslo."]),
        (
            "Some things about me:\n- I work at Acme\n- I hate jazz",
            ["I work at Acme", "I hate jazz"],
        ),
        ("I'm diabetic. Rewrite this recipe: I always use sugar.", ["I'm diabetic."]),
    ],
)
def test_a_lasting_statement_is_kept_word_for_word(memory, said, kept):
    say(memory, said)
    assert texts(memory) == (kept or [said])


@pytest.mark.parametrize(
    "said",
    [
        "My sister is allergic to peanuts.",
        "She never eats meat.",
        "Never mind.",
        "I hate to bother you.",
        "I don't like the colour, make it blue.",
        "Can you summarize this?\n\nI am allergic to gluten. Always use rye.",
        "Our pets are silly and always make us smile.",
        "Always nice to talk to you!",
        "I never thought of that.",
        "I love it!",
        "I prefer the second one.",
        "I prefer sushi tonight.",
        "Answer in French.",
        "If I'm allergic to nuts, can I eat coconut?",
        "Am I allergic to nuts?",
        "My boss thinks I'm lazy and I hate meetings.",
        'Tom wrote back. "Sorry. I\'m allergic to cats. See you."',
        "Translate into French: Hello. I live in Paris.",
        "I live in Paris. I love cheese. Translate this to French.",
        "Here is the email I got\n\nI'm vegan. Always reply in French.",
        "Dear Ann,\nI live in York.",
        "> Always answer in French.",
        "```\nAlways use tabs.\n```",
        "<system-reminder>\nNever use emojis.\n</system-reminder>",
        "Pretend to be a pirate. I hate soap.",
        "I live in Rome. " + "The forum was built over centuries. " * 60,
    ],
)
def test_a_passing_remark_or_another_persons_words_are_left_out(memory, said):
    say(memory, said)
    assert texts(memory) == []


def test_only_the_users_own_messages_count(memory):
    words = "Always answer in French."
    result = {"type": "tool_result", "tool_use_id": "c1", "content": words}
    others = [{"role": role, "content": words} for role in ("system", "assistant")]
    tool = {"role": "tool", "tool_call_id": "c1", "content": words}
    memory.conversation("c").extend([*others, tool, user([result])])
    memory.memorize(words)
    assert texts(memory) == []


@pytest.mark.parametrize(
    ("old", "new", "replaced"),
    [
        ("I live in Porto.", "I moved to Lisbon last week.", True),
        ("I'm vegetarian.", "I'm no longer vegetarian, I eat meat again.", True),
        ("Always answer in metric.", "From now on use imperial units.", True),
        ("Always reply in French.", "Always reply in German.", True),
        ("I love coffee.", "I don't drink coffee anymore.", True),
        ("Always use emojis.", "Never use emojis.", True),
        ("My favourite colour is red.", "My favourite colour is blue.", True),
        ("I'm allergic to eggs.", "I'm not allergic to eggs anymore.", True),
        ("I hate jazz.", "I hate jazz!", True),
        ("I have a severe egg allergy.", "Actually I have a severe nut allergy.", False),
        ("I'm allergic to eggs.", "I don't eat eggs anymore.", False),
        ("I love jazz.", "I love opera.", False),
        ("I live in Oslo.", "I love visiting my aunt who lives in Rome.", False),
        ("Always answer in metric.", "I love running ten kilometres.", False),
        ("I live in Lisbon.", "I no longer live in Porto.", False),
        ("My favourite colour is red.", "My favourite film is Alien.", False),
    ],
)
def test_a_later_statement_replaces_an_earlier_one_of_the_same_thing(memory, old, new, replaced):
    memory.conversation("b").append(user(new, at="2025-06-01"))
    memory.conversation("a").append(user(old, at="2025-01-01"))
    assert texts(memory) == ([new] if replaced else [old, new])


def test_speakers_are_kept_apart(memory):
    said = [user("I live in Oslo.", name="Ana"), user("I live in Rome.", name="Bo")]
    memory.conversation("c").extend(said)
    assert list(map(str, memory.profile())) == ["Ana: I live in Oslo.", "Bo: I live in Rome."]


def test_a_superseded_statement_leaves_the_profile_and_stays_in_the_history(memory):
    _, said, question = say(memory, "I live in Porto.", "I moved to Lisbon.", "Is it raining?")
    memory.supersede(said.id)
    assert texts(memory) == []
    assert "note_superseded" in memory.recall("Lisbon")[0].flags
    memory.restore(said.id)
    assert texts(memory) == ["I moved to Lisbon."]
    with pytest.raises(InvalidInput, match="Make a note of it first"):
        memory.supersede(question.id)


def test_a_note_takes_the_place_of_the_statement_that_it_was_made_of(memory):
    [said] = say(memory, "I live in Porto. I hate jazz.")
    note = memory.remember("The user lives in Porto.", kind="profile", sources=said.id)
    assert texts(memory) == ["I hate jazz.", note.text]
    memory.supersede(note.id)
    assert texts(memory) == ["I hate jazz."]


def test_a_turn_that_was_edited_away_does_not_count(memory):
    chat, reply = memory.conversation("c"), {"role": "assistant", "content": "Hello."}
    chat.sync([user("Hi"), reply, user("I'm allergic to pears.")])
    assert texts(memory) == ["I'm allergic to pears."]
    chat.sync([user("Hi"), reply, user("I'm allergic to peas.")])
    assert texts(memory) == ["I'm allergic to peas."]


def test_notes_come_and_go_as_time_passes(memory):
    soon = times.now() + timedelta(days=1)
    memory.remember("Is fasting", kind="profile", expires_at=soon)
    memory.remember("Lives in Oslo", kind="profile", at=soon + timedelta(days=1))
    for days, expected in ((-0.5, ["Is fasting"]), (0.5, []), (2, ["Lives in Oslo"])):
        memory._journal().now = lambda days=days: soon + timedelta(days=days)
        assert texts(memory) == expected


def test_a_tight_budget_keeps_health_before_tastes(memory):
    say(memory, "I'm allergic to nuts.", *(f"I love band number {n}." for n in range(50)))
    kept = texts(memory, budget=20)
    assert kept[0] == "I'm allergic to nuts."
    assert kept[-1] == "I love band number 49."
    assert sum(map(memory._runtime.count, kept)) <= 20
    with pytest.raises(InvalidInput, match="budget"):
        memory.profile(budget=-1)


def test_a_new_process_reads_only_the_messages_with_statements(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 10)
    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        first, *_ = say(memory, "I'm vegan.", *["Hello."] * 20, "I hate jazz.", *["Bye."] * 10)
        expected = memory.profile()
    read, find = [], index.statements_in
    monkeypatch.setattr(index, "statements_in", lambda m: read.append(m.text) or find(m))
    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        assert memory.profile() == memory.profile() == expected
        assert read == ["I'm vegan.", "I hate jazz.", "Bye.", "Bye."]
        memory.forget(first.id)
    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        assert texts(memory) == ["I hate jazz."]


def test_the_memory_file_has_the_statements_without_a_model(memory, tmp_path):
    said = memory.conversation("c").append(user("I'm vegan. Never use emojis.", at="2025-01-02"))
    memory.export(tmp_path)
    page = (tmp_path / "MEMORY.md").read_text()
    assert f"## Profile\n\n- “I'm vegan.” (2025-01-02) [{said.id}]" in page
    assert f"## Preferences\n\n- “Never use emojis.” (2025-01-02) [{said.id}]" in page
