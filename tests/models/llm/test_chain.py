import asyncio
import threading
from functools import partial

import pytest

from lossless_memory.config import LlmConfig
from lossless_memory.errors import InvalidInput
from lossless_memory.journal.records.journal import ModelCall
from lossless_memory.models.llm.circuit_breaker import CircuitBreaker, HourlyLimit
from lossless_memory.models.llm.factory import open_chains
from lossless_memory.models.llm.failures import ChainFailed, RequestFailed
from lossless_memory.models.llm.usage import UsageTotals
from lossless_memory.protocols import Prompt, Reply

PROMPT = Prompt(system="Be brief.", text="A secret plan.", max_tokens=50, purpose="test")


def chain_of(*functions, **settings):
    return open_chains(LlmConfig(**settings), list(functions)).summary


def good(prompt):
    return Reply("Fine.", "good-2", input_tokens=7, output_tokens=2)


def broken(prompt):
    raise RuntimeError("https://me:hunter2@localhost/v1 refused sk-abcdef123456")


def test_the_next_model_answers_and_each_request_is_audited(journal):
    answer = chain_of(broken, lambda _: "", lambda _: None, good).ask(journal, PROMPT)
    assert (answer.reply.text, answer.model) == ("Fine.", "good-2")
    assert answer.attempted == {
        "broken": "error",
        "<lambda>": "empty",
        "<lambda>#2": "error",
        "good": "ok",
    }
    assert answer.errors["broken"] == "error: RuntimeError: https://***@localhost/v1 refused ***"
    with journal.read() as view:
        calls, totals = list(view.all(ModelCall)), view.project(UsageTotals).by_model
    assert [call.outcome for call in calls] == ["error", "empty", "error", "ok"]
    assert (totals["good-2"].input_tokens, totals["broken"].failures) == (7, 1)
    assert not any("secret" in row.payload for row in journal.store.read("default", 0, 99))


def test_a_rejected_reply_fails_the_chain(journal):
    with pytest.raises(ChainFailed, match="good: the reply was rejected: dull") as caught:
        chain_of(good).ask(journal, PROMPT, reject=lambda reply: "dull")
    assert caught.value.answered


def test_odd_usage_figures_cannot_damage_the_journal(journal):
    chain_of(lambda _: Reply("Fine.", 4, input_tokens="many")).ask(journal, PROMPT)
    with journal.read() as view:
        assert view.project(UsageTotals).by_model["4"].input_tokens == 0


def test_an_async_function_works_inside_a_running_loop_and_keeps_its_own(journal):
    loops = []

    async def model(prompt):
        loops.append(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return "Fine."

    async def main():
        return [chain.ask(journal, PROMPT).reply.text for _ in range(2)]

    chain = chain_of(model)
    assert asyncio.run(main()) == ["Fine.", "Fine."]
    assert loops[0] is loops[1]
    chain.close()


def test_slow_functions_time_out_and_a_coroutine_is_cancelled(journal):
    release, cancelled = threading.Event(), threading.Event()

    async def slow(prompt):
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    with pytest.raises(ChainFailed) as caught:
        chain_of(lambda _: release.wait(), slow, timeout=0.3).ask(journal, PROMPT)
    release.set()
    assert set(caught.value.errors.values()) == {"timeout: no reply within 0.3 s"}
    assert cancelled.wait(10)


def test_closing_ends_a_call_in_flight(journal):
    release = threading.Event()
    chain = chain_of(lambda _: chain.close() or release.wait(), good)
    with pytest.raises(ChainFailed, match="good: cancelled"):
        chain.ask(journal, PROMPT)
    release.set()


def test_an_interrupt_is_not_a_model_fault(journal):
    def interrupted(prompt):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        chain_of(interrupted, good).ask(journal, PROMPT)


def test_the_cap_stops_calls_and_says_so(journal):
    calls = []
    chain = chain_of(lambda prompt: calls.append(prompt) or "Fine.", max_calls_per_hour=1)
    chain.ask(journal, PROMPT)
    with pytest.raises(ChainFailed, match="max_calls_per_hour"):
        chain.ask(journal, PROMPT)
    assert len(calls) == 1
    assert "max_calls_per_hour" in chain.check()[0]


def test_the_guards_give_way_in_time():
    now = [0]
    cap, breaker = HourlyLimit(1, lambda: now[0]), CircuitBreaker(lambda: now[0])
    assert cap.refusal(spend=True) is None
    for _ in range(3):
        assert breaker.refusal() is None
        breaker.failed(RequestFailed("auth"))
    assert cap.refusal()
    assert breaker.refusal()
    now[0] = 3600
    assert (cap.refusal(), breaker.refusal()) == (None, None)


def test_different_functions_make_different_chains():
    def asking(model):
        return lambda _: Reply("Fine.", model)

    assert chain_of(lambda _: "a").name != chain_of(lambda _: "b").name
    assert chain_of(asking("a")).name != chain_of(asking("b")).name
    assert chain_of(partial(Reply, model="a")).name != chain_of(partial(Reply, model="b")).name
    assert chain_of(asking("a")).name == chain_of(asking("a")).name
    assert chain_of(good).name == chain_of(good).name


def test_a_model_name_is_not_a_function():
    with pytest.raises(InvalidInput, match=r"llm\.chain"):
        open_chains(LlmConfig(), "gpt-4o")
