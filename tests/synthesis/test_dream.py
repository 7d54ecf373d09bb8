import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory, ModelError
from lossless_memory.synthesis.dream.changes import read_changes
from tests.support import assistant, user
from tests.synthesis.scripts import Model, notes_from_i, records


def texts(memory, **filters):
    return [note.text for note in memory.notes(**filters)]


def said(memory, *lines):
    dated = [user(line, name="Ana", at=f"2024-0{n}-01") for n, line in enumerate(lines, 1)]
    return memory.conversation("c").extend(dated)


def first_yields(prompt):
    old, new = (id for id, _, text in records(prompt) if "live" in text)
    return {"supersede": [{"old": old, "new": new, "reason": "She moved."}]}


def test_notes_carry_their_messages_and_a_second_dream_is_idle(memory, model):
    messages = said(memory, "I live in Paris.", "Nice day.", "I live in Lisbon.")
    model.review, model.entities = first_yields, {"entities": [{"name": "Lisbon", "type": "city"}]}
    report = memory.dream()
    assert (report.ok, report.read, report.unread) == (True, 3, 0)
    [note] = memory.notes()
    assert (note.text, note.at) == ("Ana live in Lisbon.", messages[2].at)
    assert memory.expand(note.id) == [messages[2]]
    assert texts(memory, as_of="2024-02-15") == ["Ana live in Paris."]
    assert memory.entity("Lisbon").type == "city"
    calls, head = len(model.prompts), memory._store().head("default")
    assert memory.dream().changes == ()
    assert (len(model.prompts), memory._store().head("default")) == (calls, head)


def test_a_note_is_not_replaced_by_one_on_another_subject(model):
    with Memory.open("memory://", llm=model) as memory:
        job, allergy, new_job = (
            memory.remember(text).id
            for text in ("I work at Siemens.", "I'm allergic to peanuts.", "I got a job at Bosch.")
        )
        model.review = {
            "merge": [{"ids": [job, new_job], "text": "Siemens, and a job at Bosch."}],
            "supersede": [{"old": allergy, "new": new_job}, {"old": job, "new": new_job}],
            "promote": [{"ids": [allergy, new_job], "text": "I like my job."}],
        }
        report = memory.dream()
        assert {note.id for note in memory.notes()} == {allergy, new_job}
        assert sum("another subject" in reason for reason in report.skipped) == 2
        assert allergy not in json.dumps(model.prompts[0].schema)


@pytest.mark.parametrize("dated", ["2024-01-01", "2024-01-02"])
def test_words_from_before_a_note_expired_do_not_bring_it_back(memory, dated):
    said(memory, "I am in Rome.")
    memory.remember("Ana am in Rome.", at=dated, expires_at="2024-01-08")
    report = memory.dream()
    assert (report.ok, report.changes, texts(memory)) == (True, (), [])


def test_a_real_run_applies_the_dry_run_even_if_the_model_would_now_differ(memory, model):
    said(memory, "I live in Paris.", "I live in Lisbon.")
    model.review = first_yields
    plan = memory.dream(dry_run=True)
    assert [change.action for change in plan.changes] == ["remember", "remember", "supersede"]
    assert memory.notes(include_retired=True) == []
    model.extract = model.review = "Nonsense."
    assert memory.dream(dry_run=True).changes == plan.changes == memory.dream().changes
    assert [note.id for note in memory.notes()] == [plan.changes[1].id]


def test_what_is_said_again_does_not_yield_to_what_came_between(memory, model):
    said(memory, "I live in Paris.", "I live in Lisbon.", "I live in Paris.")
    model.review = first_yields
    memory.dream()
    assert texts(memory) == ["Ana live in Paris."]


def test_a_plan_is_dropped_once_something_is_forgotten(memory):
    secret, _ = said(memory, "I owe money.", "I like tea.")
    memory.dream(dry_run=True)
    memory.forget(secret.id)
    memory.dream()
    assert texts(memory) == ["Ana like tea."]


def test_merges_and_lessons_keep_provenance_and_can_be_undone(memory, model):
    a, b, c, d = (
        memory.remember(x, tags=x[0]) for x in ("Likes tea", "Enjoys tea", "X failed", "Y failed")
    )
    model.review = {
        "merge": [{"ids": [a.id, b.id], "text": "Is fond of tea"}],
        "promote": [{"ids": [c.id, d.id], "text": "Deploys fail"}],
    }
    memory.dream()
    merged, lesson = memory.notes()
    assert (merged.sources, merged.tags, lesson.kind) == ((a.id, b.id), ("L", "E"), "lesson")
    memory.restore(a.id), memory.restore(b.id), memory.remember("Something new")
    assert memory.dream().changes == ()
    assert {"Likes tea", "Enjoys tea"} < set(texts(memory))


def test_a_merge_keeps_the_metadata_that_a_repeat_added(memory, model):
    a, b = memory.remember("Likes tea"), memory.remember("Enjoys tea")
    memory.remember("Likes tea", metadata={"since": 2020})
    model.review = {"merge": [{"ids": [a.id, b.id], "text": "Is fond of tea"}]}
    memory.dream()
    assert [(n.text, n.metadata) for n in memory.notes()] == [("Is fond of tea", {"since": 2020})]


def test_an_uncited_note_about_the_user_finds_its_message(memory, model):
    moved, _ = said(memory, "I moved to Lisbon in May.", "Nice day.")
    model.extract = ["User lives in Lisbon", "User owns a yacht"]
    memory.dream()
    assert [(n.text, n.sources) for n in memory.notes()] == [("User lives in Lisbon", (moved.id,))]


def test_harmful_proposals_are_skipped_and_reported(memory, model):
    pinned = memory.remember("Pinned", pinned=True, at="2020-01-01")
    old, new = memory.remember("Old", at="2021-01-01"), memory.remember("New")
    said(memory, "Hello there.")
    model.extract = {"notes": [{"text": "Owns a yacht", "sources": ["msg_00000000000000"]}]}
    pairs = [(pinned.id, new.id), (new.id, old.id), (old.id, old.id), (old.id, "note_1")]
    model.review = {"supersede": pairs, "merge": [{"ids": [old.id], "text": "Alone"}]}
    report = memory.dream()
    assert (report.changes, len(report.skipped)) == ((), 6)
    assert texts(memory) == ["Pinned", "Old", "New"]


@pytest.mark.parametrize(
    "reply", ["I see no facts", '{"notes": [{"text": "a"', '{"x": 1}', '{"notes": ["..."]}']
)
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
        '<think>Hm.</think>\n```json\n{"facts": ["Likes tea"]}\n```\nDone!',
        '[{"content": "Likes tea", "source_ids": "ID"}]',
        '{"Memories": [{"memory": "Likes tea [ID]"}], "entities": []}',
        '{"text": "Likes tea", "sources": ["OTHER"]}',
    ],
)
def test_natural_shapes_are_read_and_traced_to_the_message_that_says_it(memory, model, reply):
    other, tea = said(memory, "Hello there.", "Yes, green tea is what I like.")
    model.extract = reply.replace("ID", tea.id).replace("OTHER", other.id)
    memory.dream()
    assert texts(memory) == ["Likes tea"]
    memory.forget(tea.id)
    assert texts(memory) == []


def test_a_replys_good_entries_are_kept_and_the_bad_ones_reported(memory, model):
    [tea] = said(memory, "I like tea.")
    model.extract = {"notes": [{"text": "...", "sources": ["..."]}, f"Likes tea [{tea.id}]", 7]}
    report = memory.dream()
    assert (report.ok, texts(memory), len(report.skipped)) == (True, ["Likes tea"], 2)
    assert "'...'" in report.skipped[0]


def test_a_reply_that_repeats_the_prompt_is_rejected(memory, model):
    said(memory, "I like tea.")
    model.extract = lambda prompt: prompt.text + '\n{"notes": []}'
    report = memory.dream()
    assert (report.unread, "echo" in report.errors["extract"]) == (1, True)


def test_the_schema_allows_only_the_kinds_and_the_ids_that_were_shown(memory, model):
    first, _ = said(memory, "I like tea.", "I row.")
    memory.dream()
    prompt = model.prompts[0]
    assert "language" in prompt.text
    valid = jsonschema.Draft202012Validator(prompt.schema).is_valid
    note = {"text": "Likes tea", "kind": "preference", "sources": [first.id]}
    assert valid({"notes": [note]})
    assert not any(valid({"notes": [note | bad]}) for bad in ({"kind": "x"}, {"sources": ["y"]}))


def test_a_pinned_note_that_a_model_finds_outdated_is_reported_and_kept(memory, model):
    pinned = memory.remember("Ana must live in Paris.", pinned=True, at="2020-01-01")
    said(memory, "I live in Lisbon.")
    model.review = first_yields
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
    assert [prompt.purpose for prompt in model.prompts] == ["dream extract", "entities"]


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
        "notes": [{"text": "Likes tea.", "sources": [records(prompt)[0][0]]}]
    }
    for turn in range(5):
        chat = memory.conversation(f"c{turn}")
        chat.append(user("What do I drink?"))
        chat.extend([*chat.context(2_000, query="likes tea").messages, assistant("Hm.")])
        memory.dream()
    assert memory.notes() == [note]
    assert not any(
        "likes tea" in prompt.text for prompt in model.prompts if "extract" in prompt.purpose
    )


def test_without_a_model_only_the_very_same_is_merged(plain):
    distinct = ["Uses 5 mW", "Uses 5 MW", "Is in /Data", "Is in /data", "Not tea", "Likes tea?"]
    first, *_ = map(plain.remember, ["Likes tea", "likes  Tea.", "LIKES TEA!", *distinct])
    plain.remember("likes tea", key="drink")
    assert plain.dream(dry_run=True).changes == plain.dream().changes
    assert texts(plain) == [first.text, *distinct, "likes tea"]
    assert len(plain.provenance(first.id).sources) == 2
    assert plain.dream().changes == ()


KEYS = [
    "notes",
    "merge",
    "supersede",
    "promote",
    "changes",
    "text",
    "ids",
    "old",
    "new",
    "tags",
    "kind",
]
proposals = st.recursive(
    st.sampled_from(["@0", "@1", "@2", "@3", "tea", " ", "\0\ud83d", 1, None]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=12,
)


@settings(max_examples=200)
@given(proposals)
def test_no_shape_of_reply_raises_anything_else(value):
    with suppress(ModelError):
        assert all(
            change.text or change.replaces for change in read_changes(json.dumps(value)).changes
        )


ids = st.lists(st.integers(0, 3), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.sampled_from(["merge", "supersede", "promote"]), ids), max_size=5))
def test_whatever_a_review_proposes_every_message_stays_behind_a_current_note(actions):
    model, counter = Model(), itertools.count()

    def review(prompt):
        shown = [id for id, _, _ in records(prompt)]
        named = [(action, [shown[n] for n in [*places, 3]]) for action, places in actions]
        return [{"action": a, "ids": ids, "text": f"Note {next(counter)}"} for a, ids in named]

    def origins(record):
        return {record.id}.union(*map(origins, memory.provenance(record.id).sources))

    model.review = review
    with Memory.open("memory://", embedder=None, llm=model) as memory:
        messages = said(memory, "I run.", "I swim.", "I row.", "I ski.")
        assert memory.dream().ok
        assert {m.id for m in messages} <= set().union(*map(origins, memory.notes()))
