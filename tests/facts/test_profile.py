import time
from datetime import timedelta

import pytest

from lossless_memory import Conflict, InvalidInput, Memory
from lossless_memory.facts import links, profile, ranking
from lossless_memory.facts.entries import fitting
from lossless_memory.facts.statements import index, reading
from lossless_memory.recall.index import indexer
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
        ("been on metformin since march", None),
        ("My sister is allergic to peanuts.", None),
        ("我对花生过敏。", None),
        ("Ich vertrage keine Milch.", None),
        ("Is List<String> ok? I'm allergic to shellfish.", ["I'm allergic to shellfish."]),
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
        ("for this recipe use cups, im coeliac", ["im coeliac"]),
        ("how much should a whippet weigh? Moss is 15kg and the vet gave me a look", None),
    ],
)
def test_a_lasting_statement_is_kept_word_for_word(memory, said, kept):
    say(memory, said)
    assert texts(memory) == (kept or [said])


@pytest.mark.parametrize(
    "said",
    [
        "Never mind.",
        "👍",
        "I hate to bother you.",
        "I don't like the colour, make it blue.",
        "Can you summarize this?\n\nI am allergic to gluten. Always use rye.",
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
        "0.4",
        "Here is the email I got\n\nI'm vegan. Always reply in French.",
        "Dear Ann,\nI live in York.",
        "> Always answer in French.",
        "```\nAlways use tabs.\n```",
        "<system-reminder>\nNever use emojis.\n</system-reminder>",
        "Pretend to be a pirate. I hate soap.",
        "Hi! Thoughts on this? " + "I have two sons. " * 100 + "Is it dull? Why?",
        "Always answer in rhyme for the rest of this conversation.",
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


def sent(memory, budget=10_000):
    ranked = profile.ranked_entries(memory._journal())
    return [e.text for e in fitting(ranked, budget, lambda entry: len(entry.text))]


CHANGES = [
    ("I live in Porto.", "I moved to Lisbon last week."),
    ("I'm vegetarian.", "I'm no longer vegetarian, I eat meat again."),
    ("Always reply in French.", "Always reply in German."),
    ("I love coffee.", "I don't drink coffee anymore."),
    ("I'm allergic to eggs.", "I'm not allergic to eggs anymore."),
    ("booked the ferry to Mull for 3 May", "had to cancel the ferry"),
]


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_change_is_shown_after_what_it_changes_and_is_the_last_to_go(memory, old, new):
    memory.conversation("b").append(user(new, at="2025-06-01"))
    memory.conversation("a").append(user(old, at="2025-01-01"))
    assert texts(memory) == sent(memory) == [old, new]
    assert sent(memory, len(old) + len(new) - 1) == [new]
    assert old not in sent(memory, len(new) - 1)


def test_the_same_words_are_shown_once_and_retired_together(memory):
    _, again = say(memory, "I hate jazz.", "I hate jazz!")
    [entry] = memory.profile()
    assert entry.id == again.id
    memory.supersede(entry)
    assert texts(memory) == sent(memory) == []


def companions(memory, message):
    with index.StatementIndex.read(memory._journal()) as (view, _):
        seq = view.seq(message.id)
        found = links.Links.of(view).companions([seq]).get(seq, ((), ()))
        return [[view.record(each).text for each in side] for side in found]


def test_a_message_brings_what_became_of_it_as_soon_as_that_is_said(memory):
    others = ["I work at a dairy.", "My son is six.", "What is a fjord?", "I love chess."]
    *_, booking = say(memory, *others, "booked the ferry to Mull for 3 May")
    assert companions(memory, booking) == [[], []]
    [terse] = say(memory, "ugh, it's cancelled")
    assert companions(memory, booking) == [[], [terse.text]]
    assert companions(memory, terse) == [[booking.text], []]
    memory.forget(terse.id)
    assert companions(memory, booking) == [[], []]


def test_play_is_left_out_or_comes_with_its_opening_until_it_ends(memory):
    opening, line = "Let's role-play. You keep an inn, and I am a knight.", "I live in Camelot."
    say(memory, opening, line, "ok end of roleplay", "I work as a plumber.")
    assert texts(memory) == ["I work as a plumber."]
    for budget in range(0, 150, 5):
        assert line not in sent(memory, budget) or opening in sent(memory, budget)
    assert line in sent(memory)


def test_a_text_to_translate_is_sent_with_the_words_that_say_so(memory):
    [said] = say(memory, "I live in Paris. I love cheese. Translate this to French.")
    assert sent(memory) == [said.text]


def test_all_that_was_said_is_sent_if_it_fits_but_for_orders_of_one_conversation(memory):
    said = ["What is a fjord?", "hi! I'm asthmatic. any tips?", "Why is the sky blue?"]
    say(memory, *said, "For this chat only, answer in rhyme.")
    assert sent(memory) == said
    assert sent(memory, len("".join(said)) - 1) == [said[1]]


def test_an_envelope_is_no_statement_and_its_sender_is_the_speaker(memory):
    info = '{"sender": "Ana", "is_group_chat": true}'
    wrapped = f"Conversation info (untrusted metadata):\n```json\n{info}\n```\n\nI have asthma."
    say(memory, wrapped, "[Ben] I live in Oslo.")
    assert list(map(str, memory.profile())) == ["Ana: I have asthma.", "Ben: I live in Oslo."]
    assert sent(memory) == ["I have asthma.", "I live in Oslo."]


def test_a_name_before_a_message_is_its_speaker_and_a_heading_is_not(memory):
    say(memory, "Maria: I'm allergic to shellfish.", "<Tom> I live in Hull.")
    say(memory, "Homework: I live in Paris.", "Ana: I have gout.\nBen: I have two sons.")
    maria, tom, *rest = memory.profile()
    assert (maria.speaker, str(tom)) == ("Maria", "Tom: I live in Hull.")
    assert not any(entry.speaker for entry in rest)
    assert memory.correct(tom, "I live in York.").text == "Tom: I live in York."


def test_what_may_have_opened_a_play_is_shown_with_its_lines(memory):
    said = ["can we do a mock doctor's appointment so i can practise my english", "I have gout."]
    say(memory, *said)
    assert texts(memory) == said


def test_a_superseded_statement_takes_its_repeats_and_spares_a_doubtful_neighbour(memory):
    doubtful = "asking cos i take it"
    say(memory, f"I live in Leeds. I live in Leeds. is ibuprofen ok with lithium? {doubtful}")
    home, *rest = memory.profile()
    assert home.text not in [entry.text for entry in rest]
    memory.supersede(home)
    assert home.text not in sent(memory)
    assert doubtful in sent(memory)


def test_a_shared_scope_gives_its_notes_and_none_of_its_messages(memory):
    said, _ = say(memory.scope("team"), "I take warfarin.", "Always answer in metric.")
    memory.scope("team").remember("Takes warfarin", kind="profile", sources=said.id)
    memory.scope("team").remember("Sign as Acme", kind="preference")
    assert texts(memory.scope("ana", reads=["team"])) == ["Sign as Acme"]


def test_one_statement_is_superseded_alone_and_can_be_restored(url):
    both = ["I live in Leeds", "I'm allergic to nuts."]
    with Memory.open(url, embedder=None) as memory:
        [said] = say(memory, " and ".join(both))
        home, _ = memory.profile()
        note = memory.remember("Lives in York", kind="profile")
        event = memory.supersede(home, by=note.id, reason="Moved")
        assert texts(memory) == sent(memory) == [both[1], note.text]
        assert (event.statement, memory.provenance(said.id).chain) == (both[0], (event,))
        assert memory.provenance(note.id).sources == (said,)
        memory.restore(event.id)
        assert texts(memory) == [*both, note.text]
        memory.supersede(said.id)
        memory.restore(home)
        assert texts(memory) == sent(memory) == [both[0], note.text]
        memory.restore(said.id)
        memory.supersede(home, by=note.id)
        memory.forget(note.id)
        assert texts(memory) == sent(memory) == [both[1]]


def test_statements_cannot_replace_each_other(memory):
    say(memory, "I live in Leeds.", "I live in York.")
    old, new = memory.profile()
    memory.supersede(old, by=new)
    with pytest.raises(Conflict, match="cycle"):
        memory.supersede(new, by=old)
    with pytest.raises(InvalidInput, match="itself"):
        memory.supersede(new, by=new)


def test_a_correction_keeps_all_but_the_text(memory):
    [said] = say(memory, "I live in Leeds. I hate jazz.")
    home, _ = memory.profile()
    memory.remember("Lives in York")
    first = memory.correct(home, "Lives in York")
    assert texts(memory) == ["I hate jazz.", "Lives in York"]
    with pytest.raises(Conflict, match="already superseded"):
        memory.correct(home, "Lives in Hull")
    second = memory.correct(first.id, "Lives in Hull")
    assert (second.kind, second.sources) == ("profile", (said.id,))
    old = memory.remember("dark", key="theme", tags="ui", pinned=True, metadata={"a": 1})
    new = memory.correct(old.id, "light")
    assert memory.notes(key="theme", tags="ui", pinned=True, where={"a": 1}) == [new]


def test_a_fact_that_is_repeated_for_the_profile_joins_it(memory):
    note = memory.remember("Has two cats")
    assert memory.remember("Has two cats", kind="profile").id == note.id
    assert texts(memory) == [note.text]


def test_a_note_that_garbles_a_statement_does_not_hide_it(memory):
    [said] = say(memory, "I'm allergic to penicillin.")
    for text in ("Is allergic to pencils.", "Is not allergic to penicillin."):
        memory.remember(text, kind="profile", sources=said.id)
    assert texts(memory)[0] == said.text


def test_speakers_are_kept_apart(memory):
    said = [user("I live in Oslo.", name="Ana"), user("I live in Rome.", name="Bo")]
    memory.conversation("c").extend(said)
    assert list(map(str, memory.profile())) == ["Ana: I live in Oslo.", "Bo: I live in Rome."]


def test_a_superseded_statement_leaves_the_profile_and_stays_in_the_history(memory):
    _, said, question = say(memory, "I live in Porto.", "I moved to Lisbon.", "Is it raining?")
    memory.supersede(said.id)
    assert texts(memory) == ["I live in Porto."]
    assert "note_superseded" in memory.recall("Lisbon")[0].flags
    memory.restore(said.id)
    assert texts(memory) == ["I live in Porto.", "I moved to Lisbon."]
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
    read, find = [], reading.own_words
    monkeypatch.setattr(reading, "own_words", lambda m: read.append(m.text) or find(m))
    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        assert memory.profile() == memory.profile() == expected
        assert sorted(read) == ["Bye.", "Bye.", "I hate jazz.", "I'm vegan."]
        memory.forget(first.id)
    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        assert texts(memory) == ["I hate jazz."]


def test_what_another_process_has_read_meanwhile_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 10)
    with (
        Memory.open(tmp_path / "a.duckdb", embedder=None) as first,
        Memory.open(tmp_path / "a.duckdb", embedder=None) as second,
    ):
        say(first, *["Hello."] * 10)
        assert texts(first) == []
        say(second, "I'm vegan.", *["Bye."] * 19)
        assert texts(second) == ["I'm vegan."]
        read, find = [], reading.own_words
        monkeypatch.setattr(reading, "own_words", lambda m: read.append(m.text) or find(m))
        assert texts(first) == read == ["I'm vegan."]


def test_a_view_that_is_evicted_between_segments_still_gives_all(memory, monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 2)
    journal, said = memory._journal(), ["I'm vegan.", "I hate jazz.", "My son is six."]
    say(memory, *said, "Bye.")
    save = journal.save_segment
    monkeypatch.setattr(journal, "save_segment", lambda each: save(each) and journal.evict())
    assert texts(memory) == said


def test_a_turn_reads_the_newest_of_a_long_backlog_and_says_so(memory, monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 4)
    monkeypatch.setattr(index, "_HURRIED_SEGMENTS", 2)
    said = ["I'm allergic to nuts.", "I live in Porto.", "I moved to Lisbon."]
    say(memory, said[0], *["Hello."] * 10, said[1], *["Hello."] * 20, said[2])
    chat = memory.conversation("new")
    chat.append(user("Hi"))
    context = chat.context(1_000, profile=True)
    assert [entry.text for entry in context.profile if entry.text in said] == said[2:]
    assert "embed_pending" in context.errors["profile"]
    chat.append({"role": "assistant", "content": "Hello."})
    deadline = time.monotonic() + 30
    while profile.lacking(memory._journal()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    chat.append(user("What now?"))
    context = chat.context(1_000, profile=True)
    assert not context.errors
    assert [entry.text for entry in context.profile if entry.text in said] == texts(memory) == said


def test_a_bulk_load_is_read_before_any_request_needs_it(memory, monkeypatch):
    monkeypatch.setattr(indexer, "_BULK_ROWS", 40)
    monkeypatch.setattr(indexer, "WORDS_TO_SAVE", 1)
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 10)
    say(memory, *["Hello."] * 50)
    deadline = time.monotonic() + 30
    while len(list(memory._store().segments("default", index._producer(), 0))) < 5:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_memory_file_has_the_statements_without_a_model(memory, tmp_path):
    said = memory.conversation("c").append(user("I'm vegan. Never use emojis.", at="2025-01-02"))
    memory.export(tmp_path)
    page = (tmp_path / "MEMORY.md").read_text()
    assert f"## Profile\n\n- “I'm vegan.” (2025-01-02) [{said.id}]" in page
    assert f"## Preferences\n\n- “Never use emojis.” (2025-01-02) [{said.id}]" in page


def test_the_repeats_of_a_message_that_is_shown_are_not_read(memory, monkeypatch):
    say(memory, *["I hate jazz."] * 200)
    memory.profile()
    rows, entries = [], ranking.Ranking._entries
    monkeypatch.setattr(
        ranking.Ranking, "_entries", lambda *given: rows.append(given[1]) or entries(*given)
    )
    assert texts(memory) == ["I hate jazz."]
    assert len(rows) == 1


def test_a_context_does_not_call_a_whole_message_replaced_for_one_statement(memory, chat):
    memory.conversation("earlier").append(user("I live in Graz. I take insulin."))
    memory.supersede(next(entry for entry in memory.profile() if "Graz" in entry.text))
    chat.append(user("where do i live"))
    sent = chat.context(2_000, query=True, profile=True).messages[-1]["content"]
    assert "\n- I take insulin.\n" in sent
    assert "(a fact in this was later replaced): I live in Graz." in sent


@pytest.mark.parametrize("forgotten", [[0], [1], [0, 1]])
def test_forgetting_earlier_versions_leaves_the_current_one_in_the_profile(memory, forgotten):
    notes = [memory.remember("Lives in Porto.", kind="profile", key="home")]
    notes += [memory.remember(f"Lives in {town}.", key="home") for town in ("Faro", "Lisbon")]
    memory.remember("The boiler is from 2019.")
    memory.forget(*(notes[n].id for n in forgotten))
    assert [entry.text for entry in memory.profile()] == ["home: Lives in Lisbon."]


def test_a_statement_stays_retired_when_its_retired_note_is_forgotten(memory):
    [said] = say(memory, "i take warfarin every day")
    note = memory.remember("Takes warfarin every day", kind="profile", sources=said.id)
    memory.correct(note.id, "Takes apixaban every day")
    memory.forget(note.id)
    assert texts(memory) == ["Takes apixaban every day"]


def test_an_earlier_saying_stays_retired_when_the_later_is_forgotten(memory):
    _, later = say(memory, "I'm vegan. Any lunch ideas?", "I'm vegan. What do I order?")
    memory.supersede(memory.profile()[0])
    memory.forget(later.id)
    assert texts(memory) == []


def test_superseding_a_message_retires_the_earlier_sayings_of_its_statements(memory):
    _, later = say(memory, "I'm vegan. Any lunch ideas?", "I'm vegan. What do I order?")
    memory.supersede(later.id)
    assert texts(memory) == []
