import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from tests.support import assistant, read_jsonl, user
from tests.synthesis.scripts import Model, new_messages, notes_from_i, records


def texts(memory, **filters):
    return [note.text for note in memory.notes(**filters)]


def said(memory, *lines):
    dated = [user(line, name="Ana", at=f"2024-0{n}-01") for n, line in enumerate(lines, 1)]
    return memory.conversation("c").extend(dated)


def replacing_all(prompt):
    """Note each new statement, and claim as a weak model does that it replaces all else."""
    shown = [id for id, _, _ in records(prompt)]
    return {"notes": [note | {"replaces": shown} for note in notes_from_i(prompt)["notes"]]}


def one_note(text, kind="fact", replaces=()):
    def reply(prompt):
        sources = [new_messages(prompt)[-1][0]]
        return {"notes": [{"text": text, "kind": kind, "sources": sources, "replaces": replaces}]}

    return reply


def test_one_call_makes_notes_and_replaces_them_and_a_second_dream_is_idle(memory, model):
    messages = said(memory, "I live in Paris.", "Nice day.", "I moved to Lisbon.")
    model.extract = replacing_all
    report = memory.dream()
    assert (report.ok, report.read, report.unread, len(model.prompts)) == (True, 3, 0, 1)
    [note] = memory.notes()
    assert (note.text, note.at) == ("Ana moved to Lisbon.", messages[2].at)
    assert memory.expand(note.id) == [messages[2]]
    assert texts(memory, as_of="2024-02-15") == ["Ana live in Paris."]
    head = memory._store().head("default")
    assert memory.dream().changes == ()
    assert (len(model.prompts), memory._store().head("default")) == (1, head)


def test_the_model_is_told_today_and_each_day_in_the_users_zone(model):
    config = {"recall": {"timezone": "Pacific/Auckland"}}
    with Memory.open("memory://", embedder=None, llm=model, config=config) as memory:
        memory.conversation("c").append(user("I row.", at="2024-03-07T20:00:00Z"))
        memory.dream(), memory.synthesize()
    for prompt in model.prompts:
        assert "2024-03-08" in prompt.text
        assert re.search(r"Today is \w+day, \d{4}-\d\d-\d\d", prompt.text)


def test_its_off_retires_the_plan_of_the_turn_before(memory, model):
    chat = memory.conversation("c")
    chat.extend([user("booked lisbon for the holidays"), assistant("Lovely!")])
    model.extract = one_note("The user booked a trip to Lisbon.", "event")
    [trip] = memory.dream().changes
    for n in range(30):
        memory.remember(f"Crate {n} holds pears.")
    model.extract = {}
    memory.dream()
    chat.append(user("ugh its off, dan cant get leave"))
    model.extract = one_note("The trip to Lisbon is cancelled.", "event", [trip.id])
    memory.dream()
    assert all(part in model.prompts[-1].text for part in ("booked lisbon", "Lovely", trip.id))
    assert texts(memory, kinds="event") == ["The trip to Lisbon is cancelled."]
    memory.forget(trip.sources[0])
    assert texts(memory, kinds="event") == []


@pytest.mark.parametrize(
    "text",
    [
        "The rent is 800 euros.",
        "The user pays a rent of 800.",
        "Wed 2020-01-01 fact: My rent is 800 euros.",
    ],
)
def test_an_old_fact_is_not_noted_again_under_the_date_of_its_change(memory, model, text):
    old = memory.remember("My rent is 800 euros.", at="2020-01-01")
    said(memory, "My rent went up to 950 euros.")
    model.extract = one_note(text)
    memory.dream()
    assert memory.notes() == [old]


@pytest.mark.parametrize(("asked", "is_off"), [("How is the Oslo trip?", True), ("Hi!", False)])
def test_its_off_answers_the_assistant_in_a_later_conversation(memory, model, asked, is_off):
    trip = memory.remember("The user booked a trip to Oslo.", at="2020-01-01")
    memory.conversation("c").extend([assistant(asked), user("ugh, it's off")])
    model.extract = one_note("The trip to Oslo is off.", "event", [trip.id])
    memory.dream()
    assert (trip.text not in texts(memory)) == is_off


@pytest.mark.parametrize(
    ("words", "note", "is_kept"),
    [
        ("what's the weather like", "The user owns a yacht.", False),
        ("i dont eat meat", "The user is vegetarian.", True),
        ("у меня есть собака", "The user has a dog.", True),
    ],
)
def test_a_note_needs_more_than_to_cite_a_message(memory, model, words, note, is_kept):
    message = memory.conversation("c").append(user(words))
    model.extract = {"notes": [{"text": note, "sources": [message.id]}]}
    memory.dream()
    assert texts(memory) == [note] * is_kept


def test_a_related_note_is_found_among_many(memory, model):
    rent = memory.remember("Ana's rent is 800 euros.", at="2020-01-01")
    for n in range(80):
        memory.remember(f"Crate {n} holds pears.")
    memory.dream()
    said(memory, "My rent went up.")
    memory.dream()
    assert rent.id in model.prompts[-1].text


@pytest.mark.parametrize(
    ("rewritten", "replaced"),
    [("Ana lives in Lisbon with Rex.", True), ("Ana lives in Lisbon.", False)],
)
def test_a_partly_outdated_note_yields_only_to_one_that_keeps_the_rest(
    memory, model, rewritten, replaced
):
    old = memory.remember("Ana lives in Porto with Rex.", at="2020-01-01")
    said(memory, "I moved to Lisbon.")
    model.extract = one_note(rewritten, replaces=[old.id])
    memory.dream()
    assert texts(memory) == ([rewritten] if replaced else [old.text, rewritten])
    assert not memory.notes()[-1].stale


def test_a_plan_gets_its_date_and_reads_as_past_once_that_has_gone_by(memory, model):
    model.extract = one_note("Ana flies to Oslo next Friday.", "event")
    memory.conversation("c").append(user("flying to oslo next friday", name="Ana", at="2024-03-11"))
    memory.dream()
    [past] = texts(memory)
    assert past.startswith("A past plan, whose date (2024-03-15) has gone by")
    model.extract = one_note("Ana sees a vet tomorrow.", "event")
    memory.conversation("d").append(user("seeing a vet tomorrow", name="Ana"))
    memory.dream()
    tomorrow = datetime.now(UTC).date() + timedelta(1)
    assert texts(memory) == [past, f"Ana sees a vet tomorrow ({tomorrow})."]


@pytest.mark.parametrize("when", ["in August", "this Friday", "this year"])
def test_what_has_happened_is_no_plan(memory, model, when):
    model.extract = one_note(f"Ana ran a marathon {when}.", "event")
    memory.conversation("c").append(user(f"i ran a marathon {when}", name="Ana", at="2024-03-11"))
    memory.dream()
    [note] = texts(memory)
    assert note.startswith("Ana ran a marathon")
    assert "2024-03-15" not in note


def test_what_bears_on_safety_reaches_the_profile_whatever_kind_the_model_gave(memory, model):
    said(memory, "I'm allergic to penicillin.")
    model.extract = one_note("Ana is allergic to penicillin.", "fact")
    memory.dream()
    assert texts(memory, kinds="profile") == ["Ana is allergic to penicillin."]


def test_nothing_is_learned_from_a_turn_that_was_edited_away(memory, model):
    chat = memory.conversation("c")
    chat.sync([user("I live in Austria.")])
    chat.sync([user("Sorry, wrong window.")])
    assert (memory.dream().unread, texts(memory), memory.status().unread) == (0, [], 0)
    assert "Austria" not in model.prompts[0].text


def test_what_was_learned_is_taken_back_when_its_turn_is_edited(memory, model):
    chat, model.extract = memory.conversation("c"), replacing_all
    start = [user("I live in Paris."), assistant("Noted.")]
    for history in (start, [*start, user("I moved to Lisbon.")]):
        chat.sync(history)
        memory.dream()
    assert texts(memory) == ["user moved to Lisbon."]
    chat.sync([*start, user("Tell me about Lisbon.")])
    assert memory.dream().ok
    assert texts(memory) == ["user live in Paris."]
    assert memory.dream().changes == ()


def striking_all(prompt):
    reason = "It is part of a game."
    return {"strike": [{"id": id, "reason": reason} for id, _, _ in new_messages(prompt)]}


def test_a_statement_can_be_struck_as_play_and_restored(memory, model):
    said(memory, "Let's roleplay: you are a doctor and I'm your patient.", "I have diabetes.")
    before, model.extract = memory.profile(), striking_all
    [strike] = [change for change in memory.dream().changes if "diabetes" in change.text]
    assert (strike.action, strike.reason) == ("strike", "It is part of a game.")
    assert "diabetes" not in str(memory.profile())
    memory.restore(strike.entry)
    assert strike.entry in before
    assert strike.entry in memory.profile()


def test_a_statement_with_no_sign_of_play_cannot_be_struck(memory, model):
    said(memory, "What should I cook tonight?", "I'm allergic to peanuts.")
    before, model.extract = memory.profile(), striking_all
    assert (memory.dream().changes, memory.profile()) == ((), before)
    assert before


@pytest.mark.parametrize("dated", ["2024-01-01", "2024-01-02"])
def test_words_from_before_a_note_expired_do_not_bring_it_back(memory, dated):
    said(memory, "I am in Rome.")
    memory.remember("Ana am in Rome.", at=dated, expires_at="2024-01-08")
    report = memory.dream()
    assert (report.ok, report.changes, texts(memory)) == (True, (), [])


def test_a_real_run_applies_the_dry_run_even_if_the_model_would_now_differ(memory, model):
    said(memory, "I live in Paris.", "I moved to Lisbon.")
    model.extract = replacing_all
    plan = memory.dream(dry_run=True)
    assert [change.action for change in plan.changes] == ["remember", "remember", "supersede"]
    assert memory.notes(include_retired=True) == []
    model.extract = model.review = "Nonsense."
    assert memory.dream(dry_run=True).changes == plan.changes == memory.dream().changes
    assert [note.id for note in memory.notes()] == [plan.changes[1].id]


def test_what_is_said_again_does_not_yield_to_what_came_between(memory, model):
    said(memory, "I live in Paris.", "I moved to Lisbon.", "I live in Paris.")
    model.extract = replacing_all
    memory.dream()
    assert "Ana live in Paris." in texts(memory)


def test_a_plan_is_dropped_once_something_is_forgotten(memory):
    secret, _ = said(memory, "I owe money.", "I like tea.")
    memory.dream(dry_run=True)
    memory.forget(secret.id)
    memory.dream()
    assert texts(memory) == ["Ana like tea."]


def test_merges_and_lessons_keep_provenance_and_can_be_undone(memory, model):
    lines = ("Likes tea", "Also likes figs", "X failed", "Y failed")
    a, b, c, d = (memory.remember(x, tags=x[0]) for x in lines)
    memory.remember("Likes tea", metadata={"since": 2020})
    model.review = {
        "merge": [{"ids": [a.id, b.id], "text": "Likes tea and figs"}],
        "promote": [{"ids": [c.id, d.id], "text": "Deploys fail"}],
    }
    memory.dream()
    *observations, lesson, merged = memory.notes()
    assert (observations, lesson.kind, lesson.sources) == ([c, d], "lesson", (c.id, d.id))
    assert (merged.sources, merged.tags) == ((a.id, b.id), ("L", "A"))
    assert merged.metadata == {"since": 2020}
    memory.restore(a.id), memory.restore(b.id), memory.remember("Something new")
    assert memory.dream().changes == ()
    assert {"Likes tea", "Also likes figs"} < set(texts(memory))


def test_notes_that_no_model_has_seen_are_reviewed_in_the_same_call(memory, model):
    old = memory.remember("Ana works at Siemens.", at="2020-01-01")
    new = memory.remember("Ana started a new job at Bosch.")
    said(memory, "Hello there.")
    model.extract = {"supersede": [{"old": old.id, "new": new.id, "reason": "A new job."}]}
    memory.dream(), memory.dream()
    assert (memory.notes(), len(model.prompts)) == ([new], 1)


def test_an_uncited_note_about_the_user_finds_its_message(memory, model):
    moved, _ = said(memory, "I moved to Lisbon in May.", "Nice day.")
    model.extract = {"notes": [{"text": "User lives in Lisbon"}, {"text": "User owns a yacht"}]}
    memory.dream()
    assert [(n.text, n.sources) for n in memory.notes()] == [("User lives in Lisbon", (moved.id,))]


def test_harmful_proposals_are_skipped_and_reported(memory, model):
    pinned = memory.remember("Pinned", pinned=True, at="2020-01-01")
    old, new = memory.remember("Old", at="2021-01-01"), memory.remember("New")
    said(memory, "Hello there.")
    pairs = [(pinned.id, new.id), (new.id, old.id), (old.id, old.id), (old.id, "note_1")]
    model.extract = lambda prompt: {
        "notes": [
            {"text": "Owns a yacht", "sources": ["msg_00000000000000"]},
            {"text": "Said hello to Marek", "sources": [new_messages(prompt)[0][0]]},
        ],
        "supersede": [{"old": old, "new": new} for old, new in pairs],
        "merge": [{"ids": [old.id], "text": "Alone"}],
    }
    report = memory.dream()
    assert (report.changes, len(report.skipped)) == ((), 7)
    assert texts(memory) == ["Pinned", "Old", "New"]


@pytest.mark.parametrize("reply", ["I see no facts", '{"notes": [{"text": "a"', '{"x": 1}'])
def test_an_unreadable_reply_is_reported_and_read_again_later(memory, model, reply):
    said(memory, "I like tea.")
    model.extract = reply
    report = memory.dream()
    assert (report.ok, report.unread, report.attempted["extract"]) == (False, 1, "error")
    assert memory.notes() == []
    model.extract = notes_from_i
    assert memory.dream().ok
    assert texts(memory) == ["Ana like tea."]


@pytest.mark.parametrize(
    "reply",
    [
        '<think>Hm.</think>\n```json\n{"notes": [{"text": "Likes tea"}]}\n```\nDone!',
        '{"notes": [{"text": "Likes tea [ID]"}]}',
        '{"notes": [{"text": "Likes tea", "sources": ["OTHER"]}]}',
    ],
)
def test_a_note_is_traced_to_the_message_that_says_it(memory, model, reply):
    other, tea = said(memory, "Hello there.", "Yes, green tea is what I like.")
    model.extract = reply.replace("ID", tea.id).replace("OTHER", other.id)
    memory.dream()
    assert texts(memory) == ["Likes tea"]
    memory.forget(tea.id)
    assert texts(memory) == []


def test_a_replys_good_entries_are_kept_and_the_bad_ones_reported(memory, model):
    [tea] = said(memory, "I like tea.")
    model.extract = {
        "notes": [{"text": "...", "sources": ["..."]}, {"text": "Likes tea", "sources": tea.id}, 7]
    }
    report = memory.dream()
    assert (report.ok, texts(memory), len(report.skipped)) == (True, ["Likes tea"], 2)
    assert "'...'" in report.skipped[0]


def test_a_reply_that_repeats_the_prompt_is_rejected(memory, model):
    said(memory, "I like tea.")
    model.extract = lambda prompt: prompt.text + '\n{"notes": []}'
    report = memory.dream()
    assert (report.unread, "copied" in report.errors["extract"]) == (1, True)


def test_the_schema_allows_only_the_kinds_and_the_ids_that_were_shown(memory, model):
    first, _ = said(memory, "I like tea.", "I row.")
    memory.dream()
    prompt = model.prompts[0]
    assert "language" in prompt.text
    valid = jsonschema.Draft202012Validator(prompt.schema["properties"]["notes"]).is_valid
    note = {"text": "Likes tea", "kind": "preference", "sources": [first.id], "replaces": []}
    assert valid([note])
    assert not any(valid([note | bad]) for bad in ({"kind": "x"}, {"sources": ["y"]}))


def test_a_pinned_note_that_a_model_finds_outdated_is_reported_and_kept(memory, model):
    pinned = memory.remember("Ana lives in Paris.", pinned=True, at="2020-01-01")
    said(memory, "I moved to Lisbon.")
    model.extract = replacing_all
    [report] = memory.dream().skipped
    assert (pinned.id in report, "Lisbon" in report, pinned in memory.notes()) == (True,) * 3


@pytest.mark.parametrize(
    ("pin", "later", "reported"),
    [
        ("The user is vegetarian.", "I'm no longer vegetarian, I eat meat again.", True),
        ("The user lives in Porto.", "I moved to Lisbon.", True),
        ("The user lives in Porto.", "I'm based in Porto.", False),
        ("The user's sister lives in Porto.", "I moved to Lisbon.", False),
    ],
)
def test_a_contradicted_pin_is_reported_without_a_model(plain, pin, later, reported):
    pinned = plain.remember(pin, pinned=True, at="2020-01-01")
    [message] = said(plain, later)
    report = str(plain.dream())
    assert (pinned.id in report, message.id in report) == (reported, reported)


def test_a_statement_that_was_superseded_makes_no_note(memory):
    [message] = said(memory, "I live in Paris.")
    memory.supersede(message.id)
    assert memory.dream().changes == ()


def test_two_dreams_at_once_read_each_message_once(memory, model, others_waiting):
    said(memory, "I like tea.")
    model.extract = lambda prompt: others_waiting(1) and notes_from_i(prompt)
    with ThreadPoolExecutor(2) as pool:
        reports = [pool.submit(memory.dream) for _ in range(2)]
    assert sorted(report.result().read for report in reports) == [0, 1]
    assert [prompt.purpose for prompt in model.prompts] == ["dream extract"]


def test_a_model_that_is_down_is_asked_once(cramped, model):
    cramped.conversation("c").extend(user(f"I saw bird {n}.") for n in range(100))
    model.extract = lambda _: 1 / 0
    assert (cramped.dream().unread, len(model.prompts)) == (100, 1)


def test_a_long_message_is_read_to_its_end(cramped, model):
    said(cramped, "Filler. " * 600 + "The code is 4471.")
    assert cramped.dream().unread == 0
    assert any("4471" in prompt.text for prompt in model.prompts if "extract" in prompt.purpose)


def test_what_was_forgotten_or_superseded_does_not_come_back(memory):
    paris, _ = said(memory, "I live in Paris.", "I like tea.")
    memory.supersede(memory.remember("Ana live in Paris.", sources=paris.id).id)
    [change] = memory.dream().changes
    memory.forget(change.id)
    memory.dream()
    assert memory.notes() == []


def test_recalling_a_note_into_the_context_does_not_multiply_it(memory, model):
    [source] = said(memory, "Tea, please.")
    note = memory.remember("likes tea", sources=source.id)
    model.extract = lambda prompt: {
        "notes": [{"text": "Likes tea.", "sources": [new_messages(prompt)[0][0]]}]
    }
    for turn in range(5):
        chat = memory.conversation(f"c{turn}")
        chat.append(user("What do I drink?"))
        chat.extend([*chat.context(2_000, query="likes tea").messages, assistant("Hm.")])
        memory.dream()
    assert memory.notes() == [note]
    assert not any(
        "likes tea" in prompt.text.partition('kind="new messages"')[2] for prompt in model.prompts
    )


def test_without_a_model_only_the_very_same_is_merged(plain):
    distinct = ["Uses 5 mW", "Uses 5 MW", "Is in /Data", "Is in /data", "Not tea", "Likes tea?"]
    first, *_ = map(plain.remember, ["Likes tea", "likes  Tea.", "LIKES TEA!", *distinct])
    plain.remember("likes tea", key="drink")
    assert plain.dream(dry_run=True).changes == plain.dream().changes
    assert texts(plain) == [first.text, *distinct, "likes tea"]
    assert len(plain.provenance(first.id).sources) == 2
    assert plain.dream().changes == ()


def test_a_conversation_that_the_model_trips_on_holds_up_no_other(memory, model):
    memory.conversation("a").append(user("I box."))
    memory.conversation("b").append(user("I row."))
    model.extract = lambda prompt: "No." if "I box" in prompt.text else notes_from_i(prompt)
    assert (memory.dream().unread, texts(memory)) == (1, ["user row."])


def test_a_note_that_is_pinned_while_the_model_works_stays(memory, model):
    home = memory.remember("Ana lives in Paris.", at="2020-01-01")
    said(memory, "I moved to Lisbon.")
    model.extract = lambda prompt: memory.remember(home.text, pinned=True) and replacing_all(prompt)
    assert "changed meanwhile" in memory.dream().errors["extract"]
    assert texts(memory) == [home.text]


def test_a_story_costs_a_call_a_conversation_and_under_four_times_its_text(memory, model, data):
    messages = read_jsonl(data / "stories/farmer.messages.jsonl")
    model.extract = lambda prompt: {
        "notes": [{"text": text[:90], "sources": [id]} for id, _, text in new_messages(prompt)]
    }
    names = dict.fromkeys(message["conversation"] for message in messages)
    for name in names:
        turns = [m for m in messages if m["conversation"] == name]
        memory.conversation(name).extend(
            {k: m[k] for k in ("role", "content", "at")} for m in turns
        )
        assert memory.dream().ok
    assert len(model.prompts) == len(names)
    sent = sum(len(prompt.system + prompt.text) for prompt in model.prompts)
    assert sent <= 4 * sum(len(message["content"]) for message in messages)


TRUE = [
    "I have a dog.",
    "I have a cat.",
    "I am allergic to penicillin.",
    "I started a new job at Initech.",
    "I live in Porto.",
    "I moved to Linux.",
    "I stopped playing piano.",
]
PIN = "Never deploy on Fridays."
places = st.lists(st.integers(0, 20), min_size=1, max_size=3)
wordings = st.sampled_from([*TRUE, "Deploy on Fridays.", "Ana has no dog.", "Not allergic.", ""])


@settings(max_examples=20)
@given(st.lists(st.tuples(places, wordings), min_size=1, max_size=6), st.permutations(TRUE))
def test_whatever_a_hostile_model_proposes_no_true_note_or_statement_is_lost(moves, lines):
    def hostile(prompt):
        shown = [id for id, _, _ in records(prompt)]
        named = [([shown[n % len(shown)] for n in some], text) for some, text in moves]
        lies = [{"text": text, "sources": ids, "replaces": shown} for ids, text in named]
        return {
            "notes": lies,
            "strike": [{"id": id, "reason": "Play."} for id in shown],
            "supersede": [{"old": old, "new": new} for old in shown for new in shown],
            "merge": [{"ids": ids, "text": text} for ids, text in named],
            "promote": [{"ids": ids, "text": text} for ids, text in named],
        }

    model = Model()
    model.extract = model.review = hostile
    with Memory.open("memory://", embedder=None, llm=model) as memory:
        pin = memory.remember(PIN, pinned=True, at="2020-01-01")
        for line in lines:
            memory.remember(line, at="2021-01-01")
        said(memory, *lines)
        report = memory.dream()
        assert report.ok
        assert {*lines} <= {*texts(memory)}, json.dumps(list(map(str, report.changes)))
        assert memory.notes(pinned=True) == [pin]
        assert "strike" not in [change.action for change in report.changes]


@pytest.mark.parametrize("detail", ["diabetic", "pregnant", "in prison"])
def test_a_detail_from_a_message_that_is_not_cited_is_forgotten_with_it(memory, model, detail):
    secret, other, _ = said(
        memory, f"I am {detail}.", "I like walks.", "lemon cake on Sundays, yum"
    )
    model.extract = one_note(f"Ana, who is {detail}, likes lemon cake on Sundays.")
    memory.dream()
    memory.forget(other.id)  # It shares only the word that any note might use.
    assert len(texts(memory)) == 1
    memory.forget(secret.id)
    assert not memory.grep(detail)


def test_a_detail_in_a_lesson_is_forgotten_with_the_note_that_gave_it(memory, model):
    lines = ("The deploy failed", "The rollback failed", "Was drunk")
    *failures, secret = (memory.remember(line).id for line in lines)
    model.review = {"promote": [{"ids": failures, "text": "Deploys fail when drunk."}]}
    assert [change.action for change in memory.dream().changes] == ["promote"]
    memory.forget(secret)
    assert texts(memory) == list(lines[:2])


@pytest.mark.parametrize("first", ["Has a dog", "Has a dog and a cat"])
def test_a_merge_takes_nothing_out_of_the_profile(memory, model, first):
    ids = [memory.remember(first).id, memory.remember("Has a cat", kind="profile").id]
    model.review = {"merge": [{"ids": ids, "text": "Has a dog and a cat"}]}
    memory.dream()
    assert [entry.text for entry in memory.profile()] == ["Has a dog and a cat"] == texts(memory)
