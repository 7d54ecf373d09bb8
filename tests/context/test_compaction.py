import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lossless_memory import InvalidInput, Memory, Reply, Summary
from lossless_memory_inmemory import InMemoryStore
from tests.support import chatter, user
from tests.validity import check_context

BACKGROUND = {"compaction": {"background": True}}


class Model:
    """Answers as told, and can be made to wait."""

    def __init__(self, answer="They went through the orders."):
        self.answer, self.prompts = answer, []
        self.asked, self.free = threading.Event(), threading.Event()
        self.free.set()

    def __call__(self, prompt):
        self.prompts.append(prompt)
        self.asked.set()
        assert self.free.wait(30)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def opened(model, **options):
    options = options if "store" in options else {"url": "memory://", **options}
    return Memory.open(embedder=None, llm=model, **options)


def summaries(context):
    return [item for item in context.items if isinstance(item, Summary)]


def settle(memory):
    while memory.status().pending["compactions"]:
        threading.Event().wait(0.01)


def test_compact_acts_early_and_a_context_then_asks_no_model():
    with opened(model := Model(Reply("They went through the orders.", "real-7b"))) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(50))
        budget = chat.context(100_000).tokens + 50
        assert chat.compact(2 * budget).summaries == ()
        report = chat.compact(budget, focus="depots")
        assert report.tokens_after < report.tokens_before / 2
        assert "depots" in model.prompts[0].system + model.prompts[0].text
        asked = len(model.prompts)
        assert summaries(chat.context(budget))[0].model == "real-7b"
        assert len(model.prompts) == asked == memory.status().models["real-7b"].calls


@pytest.mark.parametrize("answer", ["", "I won't do that", RuntimeError("down")])
def test_a_failing_model_costs_a_few_calls_and_the_doctor_mends_it_later(answer):
    with opened(model := Model(answer)) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(800))
        context = chat.context(1_000)
        check_context(memory, chat, context, 1_000)
        assert len(model.prompts) <= 4
        assert context.attempted["Model"] != "ok"
        assert context.attempted["extractive"] == "ok"
        assert all(summary.needs_repair for summary in summaries(context))
        assert not memory.doctor(repair=True).ok

        model.answer = "They went through the orders."
        assert memory.doctor(repair=True).ok
        mended = chat.context(1_000)
        check_context(memory, chat, mended, 1_000)
        assert [new.replaces for new in summaries(mended)] == [s.id for s in summaries(context)]
        assert not any(memory.get(id).needs_repair for id in summaries(mended)[0].sources)
        assert memory.get(summaries(context)[0].id) == summaries(context)[0]
        assert memory.status().pending["repairs"] == 0


def test_a_last_message_larger_than_the_budget_ends_in_a_context_that_fits():
    with opened(model := Model()) as memory:
        chat = memory.conversation("chat")
        chat.extend([*chatter(20), user("word " * 5_000)])
        for _ in range(3):
            check_context(memory, chat, chat.context(500), 500)
    assert len(model.prompts) == 1


def test_compact_false_calls_no_model():
    with opened(model := Model()) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(100))
        check_context(memory, chat, chat.context(500, compact=False), 500)
    assert model.prompts == []


def test_two_compactions_share_the_work_and_writers_do_not_wait():
    def run(compactions):
        store, model = InMemoryStore(), Model()
        model.free.clear()
        with opened(model, store=store) as one, opened(model, store=store) as two:
            one.conversation("chat").extend(chatter(200))
            with ThreadPoolExecutor() as pool:
                chats = [memory.conversation("chat") for memory in (one, two, one)]
                jobs = [pool.submit(chat.compact, 1_000) for chat in chats[:compactions]]
                assert model.asked.wait(30)
                one.conversation("other").append(user("Still free to write"))
                model.free.set()
                written = sum(len(job.result().summaries) for job in jobs)
            check_context(two, chats[1], chats[1].context(1_000), 1_000)
        return written, len(model.prompts)

    assert run(3) == run(1)


def test_an_extraction_that_another_finished_first_is_not_stored_again():
    class Racing(InMemoryStore):
        def commit(self, *arguments):
            while rivals:
                written.extend(rivals.pop().compact(1_000).summaries)
            super().commit(*arguments)

    store, rivals, written = Racing(), [], []
    with opened(None, store=store) as one, opened(None, store=store) as two:
        chat = one.conversation("chat")
        chat.extend(chatter(200))
        rivals.append(two.conversation("chat"))
        check_context(one, chat, chat.context(1_000), 1_000)
        assert one.status().summaries == len(written) > 0


def test_a_message_forgotten_during_its_summary_is_in_none():
    with opened(model := Model()) as memory, ThreadPoolExecutor() as pool:
        chat = memory.conversation("chat")
        secret, *_ = chat.extend([user("The code is 4711"), *chatter(60)])
        model.free.clear()
        job = pool.submit(chat.context, 600)
        assert model.asked.wait(30)
        memory.forget(secret.id)
        model.free.set()
        check_context(memory, chat, job.result(), 600)
        assert "4711" not in model.prompts[-1].text
        assert memory.doctor().ok


def test_in_the_background_a_context_never_waits_and_is_mended_behind_it():
    with opened(model := Model(), config=BACKGROUND) as memory:
        model.free.clear()
        chat = memory.conversation("chat")
        chat.extend(chatter(100))
        check_context(memory, chat, chat.context(800), 800)
        assert model.asked.wait(30)
        assert summaries(chat.context(800))[0].needs_repair
        model.free.set()
        settle(memory)
        assert summaries(chat.context(800))[0].text == model.answer


def test_a_failure_in_the_background_shows_in_the_next_context():
    with opened(Model(RuntimeError("down")), config=BACKGROUND) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(100))
        chat.context(800)
        settle(memory)
        assert memory.conversation("other").context(800).attempted == {}
        context = chat.context(800)
        assert context.attempted["Model"] == "error"
        assert "down" in context.errors["Model"]
        assert chat.context(800).errors == {}


def test_compact_mends_what_a_context_could_not_wait_for():
    with opened(model := Model()) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(100))
        chat.context(800, compact=False)
        assert all(summary.replaces for summary in chat.compact(800).summaries)
        assert summaries(chat.context(800))[0].text == model.answer
        assert chat.compact(800).summaries == ()


def test_forgetting_an_early_message_costs_about_as_many_summaries_as_the_tree_is_deep():
    def model(prompt):  # It repeats the secret wherever it sees it, in the background too.
        prompts.append(prompt.text)
        return "Orders were late. " * 12 + ("The code is 4711." if "4711" in prompt.text else "")

    prompts = []
    with opened(model) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(1_200))
        first = chat.context(2_000).items[0]
        while isinstance(source := memory.get(first.sources[0]), Summary):
            first = source
        # The last message of a leaf is also the background of the next one.
        chat, before = memory.scope("other").conversation("chat"), len(first.sources) - 1
        said = chat.extend([*chatter(before), user("My code is 4711, as agreed."), *chatter(1_200)])
        chat.context(2_000)
        memory = memory.scope("other")
        assert sum("earlier summary" in text and "4711" in text for text in prompts) == 1
        status, prompts = memory.status(), []
        erased = memory.forget(said[before].id).counts["summary"]
        check_context(memory, chat, chat.context(2_000), 2_000)
        assert not memory.grep("4711")
        assert max(erased, len(prompts)) <= 2 * status.depth + 2 < status.summaries / 3


def test_close_cancels_a_background_compaction():
    store, model = InMemoryStore(), Model()
    model.free.clear()
    with opened(model, store=store, config=BACKGROUND) as memory:
        chat = memory.conversation("chat")
        chat.extend(chatter(100))
        chat.context(800)
        assert model.asked.wait(30)
    assert "compaction" not in [thread.name for thread in threading.enumerate()]
    model.free.set()
    with opened(model, store=store) as memory:
        assert memory.doctor(repair=True).ok


def test_open_fails_whole_and_a_second_try_works(tmp_path):
    with pytest.raises(InvalidInput, match="summarize"):
        Memory.open(tmp_path / "agent.duckdb", summarizer="not one")
    assert list(tmp_path.iterdir()) == []
    with Memory.open(tmp_path / "agent.duckdb", embedder=None) as memory:
        assert memory.conversation("chat").append(user("Hi")).text == "Hi"
