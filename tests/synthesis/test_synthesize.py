import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from lossless_memory import AsyncMemory, Conflict, InvalidInput, Memory, ModelError, NotFound
from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.synthesis import time_window
from lossless_memory.text import times
from tests.support import user
from tests.synthesis.scripts import records


def days(memory, count=5):
    said = [
        user(f"Day {n} was about {'tea' if n == 2 else 'rain'}.", at=f"2024-03-0{n}T12:00Z")
        for n in range(1, count + 1)
    ]
    return [message.id for message in memory.conversation("c").extend(said)]


def test_a_turn_that_was_edited_away_is_in_no_window(memory, model):
    for text in ("I live in Austria.", "Sorry, wrong window."):
        memory.conversation("c").sync([{"role": "user", "content": text}])
    memory.synthesize()
    assert "Austria" not in model.prompts[0].text


def test_each_kind_of_window_selects_its_records(memory):
    ids = days(memory)
    today = memory.conversation("other").append(user("Sunny now.")).id
    assert memory.synthesize(since="2024-03-02T12:00", until="2024-03-04T12:00").sources == tuple(
        ids[1:3]
    )
    assert memory.synthesize(around="2024-03-01T13:00:00Z").sources == (ids[0],)
    assert memory.synthesize(around=ids[2], hours=24).sources == tuple(ids[1:4])
    assert memory.synthesize(around=datetime(2024, 3, 1, 13, tzinfo=UTC)).sources == (ids[0],)
    assert memory.synthesize(period="last 2 hours").sources == (today,)
    assert memory.synthesize(query="tea", k=1).sources == (ids[1],)
    assert memory.synthesize(conversation="c").sources == tuple(ids)
    assert memory.synthesize(ids=[ids[3], ids[0]]).sources == (ids[0], ids[3])
    with pytest.raises(NotFound):
        memory.synthesize(ids="msg_1")


def test_around_takes_any_spelling_of_a_time_and_tells_a_bad_one_from_a_bad_id(memory):
    ids = days(memory)
    assert memory.synthesize(around="March 2, 2024 1pm").sources == (ids[1],)
    with pytest.raises(InvalidInput, match="not a time"):
        memory.synthesize(around="yesterday")
    with pytest.raises(NotFound):
        memory.synthesize(around="msg_1")


def test_a_retriever_that_fails_to_pick_the_window_is_reported(model):
    class Broken:
        name = "broken"

        def retrieve(self, query):
            raise OSError("The index is down.")

    with Memory.open("memory://", embedder=None, llm=model, retrievers=["fts", Broken()]) as memory:
        days(memory)
        for cached in (False, True):
            made = memory.synthesize(query="tea")
            assert (made.cached, made.attempted["broken"]) == (cached, "error")
            assert "index is down" in made.errors["broken"]
        with pytest.raises(NotFound, match="index is down"):
            memory.synthesize(query="zebras")


def test_a_model_that_fails_in_one_pass_of_many_is_reported(model):
    replies = iter([""])

    def flaky(prompt):
        return next(replies, "An account.")

    config = {"llm": {"input_tokens": 800}}
    with Memory.open("memory://", embedder=None, llm=[flaky, model], config=config) as memory:
        memory.memorize("It rained all day. " * 300)
        made = memory.synthesize()
    assert made.errors
    assert all(made.attempted[name] != "ok" for name in made.errors)


def test_a_model_sees_a_value_with_its_key(memory, model, tmp_path):
    memory.remember("dark", key="theme")
    memory.synthesize()
    memory.export(tmp_path, synthesize=True)
    assert [text for prompt in model.prompts for *_, text in records(prompt)] == ["theme: dark"] * 2


def test_notes_and_sources_count_unless_superseded(memory):
    old, new, source = memory.remember("Old."), memory.remember("New."), memory.memorize("Text.")
    memory.supersede(old.id, new.id)
    assert memory.synthesize().sources == (new.id, source.id)
    assert not memory.synthesize(ids=new.id).stale
    memory.supersede(new.id)
    assert memory.synthesize(ids=new.id).stale


@pytest.mark.parametrize(
    ("name", "since", "until"),
    [
        ("today", "2024-03-31T22:00", "2024-04-01T22:00"),
        ("Yesterday", "2024-03-30T23:00", "2024-03-31T22:00"),  # The clocks went forward.
        ("this_week", "2024-03-31T22:00", "2024-04-07T22:00"),
        ("last-week", "2024-03-24T23:00", "2024-03-31T22:00"),
        ("this month", "2024-03-31T22:00", "2024-04-30T22:00"),
        ("last month", "2024-02-29T23:00", "2024-03-31T22:00"),
        ("last 3 days", "2024-03-28T23:00", "2024-04-01T22:00"),
        ("last 2 weeks", "2024-03-17T23:00", "2024-04-01T22:00"),
        ("last 6h", "2024-03-31T17:00", "2024-03-31T23:00:00.000001"),
    ],
)
def test_periods_follow_the_time_zone(name, since, until):
    now = datetime(2024, 3, 31, 23, tzinfo=UTC)
    assert time_window.period(name, now, times.zone("Europe/Berlin")) == time_window.between(
        since, until
    )


@pytest.mark.parametrize(
    "window",
    [
        {"period": "yesterdy"},
        {"period": "today", "timezone": "../Mars"},
        {"period": "today", "since": "2024-01-01"},
        {"since": "2024-02-01", "until": "2024-01-01"},
        {"question": " "},
        {"ids": "msg_1", "period": "today"},
        {"query": "tea", "k": 0},
    ],
    ids=str,
)
def test_a_bad_window_calls_no_model(memory, model, window):
    days(memory)
    with pytest.raises(InvalidInput):
        memory.synthesize(**window)
    assert not model.prompts


def test_no_records_and_no_model_are_errors(memory, plain):
    with pytest.raises(NotFound, match="wider"):
        memory.synthesize(period="today")
    with pytest.raises(ModelError, match="llm="):
        plain.synthesize()


def test_a_citation_outside_the_sources_is_dropped(memory, model):
    first, second, *_ = days(memory)
    model.synthesis = (
        f"Rain [{first}, {second}]. Tea [{second}] [msg_fake] ({second}) {second}. See note_pad."
    )
    result = memory.synthesize(until="2024-03-02")
    assert result.text == f"Rain [{first}]. Tea. See note_pad."
    assert result.citations == (first,)
    assert [message.id for message in memory.expand(result.id)] == [first]


def test_code_and_file_names_are_not_taken_for_citations(memory, model):
    days(memory)
    model.synthesis = "Run print(msg_text) on rows[src_index], sum_1 and dump_20240101120000.sql."
    assert memory.synthesize().text == model.synthesis


def test_the_cache_covers_sources_question_and_chain(disk_url, model):
    with Memory.open(disk_url, embedder=None, llm=model) as memory:
        days(memory)
        first = memory.synthesize()
        assert (first.cached, first.model, first.attempted) == (
            False,
            "scripted-1",
            {"scripted": "ok"},
        )
        assert not memory.synthesize(question="Why?").cached
    with Memory.open(disk_url, embedder=None, llm=model) as memory:
        again = memory.synthesize(since="2020-01-01")
        assert (again, again.cached, len(model.prompts)) == (first, True, 2)
        memory.remember("More.")
        assert not memory.synthesize().cached
    with Memory.open(disk_url, embedder=None, llm=lambda _: "Another view.") as memory:
        assert memory.synthesize().text == "Another view."


def test_a_large_window_is_read_whole_in_passes(cramped, model):
    words = [f"w{n}x" for n in range(3_000)]
    cramped.conversation("c").extend([user(" ".join(words[:2_500])), *map(user, words[2_500:])])
    result = cramped.synthesize(question="Which words?")
    assert set(words) <= {word for prompt in model.prompts for word in prompt.text.split()}
    assert max(estimate_tokens(prompt.system + prompt.text) for prompt in model.prompts) <= 800
    assert len(result.sources) == 501
    assert result.citations


def test_passes_end_even_if_the_model_never_shrinks(cramped, model):
    cramped.memorize("word " * 2_000)
    model.synthesis = lambda prompt: "other " * len(prompt.text.split())
    with pytest.raises(ModelError, match="too long"):
        cramped.synthesize()
    assert len(model.prompts) == 1


@pytest.mark.parametrize("reply", ["Shared.", ""])
def test_concurrent_callers_share_one_call_and_its_outcome(memory, model, reply, others_waiting):
    days(memory)
    model.synthesis = lambda _: others_waiting(3) and reply
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(memory.synthesize) for _ in range(4)]
    assert len(model.prompts) == 1
    if reply:
        assert sorted(call.result().cached for call in calls) == [False, True, True, True]
    else:
        assert all(isinstance(call.exception(), ModelError) for call in calls)
        model.synthesis = "A failure is not cached."
        assert not memory.synthesize().cached


WORKER = """
import os, sys
from lossless_memory import Memory
class Model:
    name = "scripted"
    def __call__(self, prompt):
        print("building", flush=True)
        return input() or os._exit(1)
Memory.open(sys.argv[1], embedder=None, llm=Model()).synthesize()
"""


@pytest.mark.parametrize("reply", ["From afar.", ""], ids=["finishes", "dies"])
def test_another_process_builds_for_us_unless_it_dies(tmp_path, model, reply):
    with Memory.open(tmp_path / "m.duckdb", embedder=None, llm=model) as memory:
        days(memory)
        command = [sys.executable, "-c", WORKER, tmp_path / "m.duckdb"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as worker, ThreadPoolExecutor() as pool:
            assert worker.stdout.readline() == "building\n"
            waiting = pool.submit(memory.synthesize)
            worker.communicate(reply + "\n")
            assert waiting.result(30).cached == bool(reply) == (not model.prompts)


def test_forgetting_a_source_reaches_the_synthesis_even_midway(memory, model):
    ids = days(memory)
    first = memory.synthesize()
    assert first.id in memory.forget(ids[4]).ids
    model.synthesis = lambda prompt: memory.forget(records(prompt)[0][0]) and "It said rain."
    with pytest.raises(Conflict, match="forgotten"):
        memory.synthesize()


def test_async_memory_keeps_apart_two_models_from_one_factory(tmp_path):
    def model_named(name):
        async def call(prompt):
            return f"Written by {name}."

        return call

    async def synthesis(name):
        url, llm = tmp_path / "agent.duckdb", model_named(name)
        async with AsyncMemory.open(url, embedder=None, llm=llm) as memory:
            await memory.remember("The depot is in Leeds.")
            made = await memory.synthesize()
            return made.text, made.cached

    made = [asyncio.run(synthesis(name)) for name in ("small", "large", "small")]
    assert made == [
        ("Written by small.", False),
        ("Written by large.", False),
        ("Written by small.", True),
    ]


@pytest.mark.parametrize(
    "copy",
    [
        lambda prompt: prompt.text,
        lambda prompt: " ".join(prompt.text.splitlines()[1:3]),
        lambda prompt: prompt.system,
        lambda _: "Where is the depot?",
    ],
)
def test_a_reply_that_repeats_its_prompt_is_rejected_and_a_quotation_is_not(memory, model, copy):
    notes = [memory.remember(f"The {x} depot is in Leeds, by the old canal.") for x in "AB"]
    model.synthesis = copy
    with pytest.raises(ModelError, match="copied"):
        memory.synthesize(question="Where is the depot?")
    model.synthesis = f"{notes[0].text} [{notes[0].id}]"
    assert memory.synthesize(question="Where is the depot?").citations == (notes[0].id,)


@pytest.mark.parametrize("window", [{}, {"query": "vegan"}])
def test_the_model_is_told_which_words_were_retired(memory, model, window):
    memory.conversation("c").append(user("I'm vegan. I live in Porto."))
    memory.synthesize(**window)
    memory.supersede(memory.profile()[0])
    assert not memory.synthesize(**window).cached
    [(_, _, shown)] = records(model.prompts[-1])
    assert re.fullmatch(
        r"""I'm vegan. I live in Porto. \("I'm vegan.?" no longer holds.\)""", shown
    )
