import sys
import traceback

import attrs
import pytest

from lossless_memory import Memory
from lossless_memory.config import load_config
from lossless_memory.errors import InvalidInput, MissingExtra
from lossless_memory.models.llm.factory import open_chains
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.models.llm.schemas import list_of, object_of, one_of
from lossless_memory.models.llm.timeouts import TimedRunner
from lossless_memory.protocols import Prompt
from tests.loopback import Fail, Loopback, Raw, Say
from tests.support import chatter

PROMPT = Prompt(system="Be brief.", text="a\0b\ud83d", max_tokens=50, purpose="test")
KEY = "opensesame-123"

pytestmark = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(TimedRunner, "sleep", lambda self, seconds: slept.append(seconds))
    return slept


@pytest.fixture
def serve(provider, waits):
    """Return a function that scripts a server, and returns it with a chain that calls it."""
    chains = []

    def script(*steps, **settings):
        server.steps = list(steps)
        model = server.model(provider, **{"api_key": KEY} | settings)
        chains.append(open_chains(load_config({"llm": {"chain": [model]}}).llm))
        return server, chains[-1].summary

    with Loopback() as server:
        yield script
        for each in chains:
            each.close()


def test_a_reply_names_the_model_that_really_answered(serve, journal):
    server, chain = serve(Say("Two words.", model="m-2025"))
    reply = chain.ask(journal, PROMPT).reply
    assert (reply.text, reply.model, reply.output_tokens) == ("Two words.", "m-2025", 2)
    [request] = server.requests
    assert request.body["max_tokens"] == 50
    assert request.body["messages"][-1]["content"] == "a\0b\ufffd"
    assert "Be brief." in str(request.body)
    assert KEY in str(request.headers)


@pytest.mark.parametrize("headers", [{"retry-after": "7"}, {"retry-after-ms": "7000"}])
def test_retry_after_is_honoured(serve, journal, waits, headers):
    _, chain = serve(Fail(429, headers=headers), "Fine.")
    assert chain.ask(journal, PROMPT).attempted == {"m": "ok"}
    assert waits == [7]


def test_a_long_retry_after_rests_the_model(serve, journal, waits):
    server, chain = serve(Fail(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}))
    for expected in ("http 429", "not called"):
        with pytest.raises(ChainFailed, match=expected):
            chain.ask(journal, PROMPT)
    assert (len(server.requests), waits) == (1, [])


@pytest.mark.parametrize(
    ("step", "requests"),
    [
        (Fail(500), 3),
        (Fail(529), 3),
        (Fail(429, headers={"retry-after": "soon"}), 3),
        (Fail(429, code="insufficient_quota"), 1),
        (Fail(500, headers={"x-should-retry": "false"}), 1),
        (Fail(400, headers={"x-should-retry": "true"}), 3),
        (Fail(400, f"Bad request from {KEY}."), 1),
        (Fail(401, f"Incorrect key: {KEY[:-2]}**"), 1),
        (Raw("<html>A proxy</html>", "text/html"), 1),
        (Raw("{}"), 1),
        (Raw("{"), 1),
    ],
    ids=str,
)
def test_only_what_can_pass_is_retried_and_no_key_leaks(serve, journal, step, requests):
    server, chain = serve(step)
    with pytest.raises(ChainFailed) as caught:
        chain.ask(journal, PROMPT)
    rows = journal.store.read("default", 0, 99)
    assert len(server.requests) == len(rows) == requests
    assert KEY[:-2] not in str([traceback.format_exception(caught.value), rows, vars(chain)])


@pytest.mark.parametrize("named", [False, True])
def test_a_key_goes_to_another_server_only_by_name(serve, journal, provider, monkeypatch, named):
    variable = f"{provider.upper()}_API_KEY"
    monkeypatch.setenv(variable, KEY)
    for other in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(other, "our-account")
    server, chain = serve("Fine.", api_key=None, api_key_env=variable if named else None)
    chain.ask(journal, PROMPT)
    assert (KEY in str(server.requests[0].headers)) == named
    assert "our-account" not in str(server.requests[0].headers)


def test_a_time_out_is_retried(serve, journal):
    _, chain = serve(Say("Late.", delay=30), "Fine.", timeout=0.5)
    assert chain.ask(journal, PROMPT).reply.text == "Fine."
    assert '"timeout"' in journal.store.read("default", 0, 1)[0].payload


def test_repeated_auth_failures_open_the_breaker(serve, journal):
    server, chain = serve(Fail(401), Fail(401), Fail(403), "Fine.")
    for _ in range(6):
        with pytest.raises(ChainFailed, match="rejected the key"):
            chain.ask(journal, PROMPT)
    assert len(server.requests) == 3
    assert "rejected the key" in chain.check()[0]
    chain.reset()
    assert chain.ask(journal, PROMPT).reply.text == "Fine."


def test_a_model_that_reasons_is_given_room_for_it(serve, journal, provider):
    cut = {"openai": "length", "anthropic": "max_tokens"}[provider]
    server, chain = serve(Say(thinking="Hm", finish=cut), Say("Fine.", thinking="Hm."))
    assert chain.ask(journal, PROMPT).reply.text == "Fine."
    assert [request.body["max_tokens"] for request in server.requests] == [50, 8_050]


def test_an_empty_reply_that_was_cut_off_is_given_more_room(serve, journal, provider):
    cut = {"openai": "length", "anthropic": "max_tokens"}[provider]
    server, chain = serve(Say(finish=cut), "Fine.")
    for _ in range(2):
        assert chain.ask(journal, PROMPT).reply.text == "Fine."
    assert [request.body["max_tokens"] for request in server.requests] == [50, 8_050, 8_050]


def test_room_that_the_model_does_not_have_is_given_up(serve, journal):
    too_large = Fail(400, "max_tokens is too large: this model supports at most 4096.")
    server, chain = serve(Say("Fine.", thinking="Hm."), too_large, "Fine.")
    for _ in range(3):
        chain.ask(journal, PROMPT)
    assert [request.body["max_tokens"] for request in server.requests] == [50, 8_050, 4_050, 4_050]


def test_a_schema_is_sent_until_the_endpoint_refuses_it(serve, journal):
    prompt = attrs.evolve(PROMPT, schema=object_of(ids=list_of(one_of(["msg_1"]), most=2)))
    server, chain = serve("{}", Fail(400, "Unknown field."), "{}")
    for _ in range(3):
        assert chain.ask(journal, prompt).attempted == {"m": "ok"}
    assert ["msg_1" in str(each.body) for each in server.requests] == [True, True, False, False]


@pytest.mark.parametrize("refusal", [Fail(400, "Bad input."), Fail(400, code="content_filter")])
def test_nothing_is_learned_from_a_refusal_that_no_change_mends(serve, journal, refusal):
    prompt = attrs.evolve(PROMPT, schema=object_of(ids=list_of(one_of(["msg_1"]))))
    server, chain = serve(refusal)
    with pytest.raises(ChainFailed):
        chain.ask(journal, prompt)
    server.steps = ["{}"]
    chain.ask(journal, prompt)
    assert "msg_1" in str(server.requests[-1].body)


def test_a_long_prompt_leaves_a_reasoning_model_its_room(provider):
    cut = {"openai": "length", "anthropic": "max_tokens"}[provider]

    def reasoner(body):
        if len(str(body["messages"])) // 3 + body["max_tokens"] > 12_000:
            return Fail(400, "This model's maximum context length is 12000 tokens.")
        if body["max_tokens"] < 6_000:
            return Say(thinking="Hm", finish=cut)
        return Say("They talked.", thinking="Hm.")

    with Loopback(reasoner) as server:
        config = {"llm": {"chain": [server.model(provider)]}}
        with Memory.open("memory://", embedder=None, config=config) as memory:
            for name, words in [("short", 5), ("long", 9_000), ("short again", 6)]:
                said = memory.conversation(name).append(
                    {"role": "user", "content": "pear " * words}
                )
                assert memory.synthesize(ids=said.id).text == "They talked."


def test_an_endpoints_own_names_are_learned_once(provider):
    def strict(body):
        if provider == "openai" and "max_tokens" in body:
            return Fail(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return Fail(400, "'temperature' is not supported.") if "temperature" in body else "[]"

    with Loopback(strict) as server:
        config = {"llm": {"chain": [server.model(provider)], "retries": 0}}
        with Memory.open("memory://", embedder=None, config=config) as memory:
            memory.conversation("c").extend(chatter(2))
            assert memory.dream().ok
    assert len(server.requests) == {"openai": 3, "anthropic": 1}[provider]
    assert "json_schema" in str(server.requests[-1].body)


def test_each_job_takes_its_chain_and_a_failure_still_gives_a_context(provider, waits):
    with (
        Loopback(Fail(503)) as down,
        Loopback(Say("They agreed.", model="spare-1")) as spare,
        Loopback(Say("An account.", model="writer-1")) as writer,
    ):
        chain = [down.model(provider, model="down"), spare.model(provider, model="spare")]
        config = {"llm": {"chain": chain, "synthesis_chain": [writer.model(provider)]}}
        with Memory.open("memory://", embedder=None, config=config) as memory:
            chat = memory.conversation("c")
            chat.extend(chatter(40))
            context = chat.context(800)
            assert (context.items[0].model, context.attempted["down"]) == ("spare-1", "error")
            assert (memory.synthesize().model, len(writer.requests)) == ("writer-1", 1)
            spare.steps = [Fail(401)]
            chat.extend(chatter(40, 40))
            context = chat.context(800)
            assert (context.tokens <= 800, context.attempted["spare"]) == (True, "error")


def test_a_failed_set_up_leaves_nothing_and_a_second_try_works(provider, tmp_path, monkeypatch):
    with Loopback() as server:
        model = server.model(provider, api_key=None, api_key_env="TEST_KEY")
        settings = {"config": {"llm": {"chain": [model]}}, "embedder": None}
        with pytest.raises(InvalidInput, match="TEST_KEY"):
            Memory.open(tmp_path / "a.duckdb", **settings)
        monkeypatch.setenv("TEST_KEY", KEY)
        with monkeypatch.context() as hidden:
            hidden.setitem(sys.modules, provider, None)
            with pytest.raises(MissingExtra, match=provider):
                Memory.open(tmp_path / "a.duckdb", **settings)
        assert not list(tmp_path.iterdir())
        Memory.open(tmp_path / "a.duckdb", **settings).close()
        assert not server.requests


@pytest.mark.parametrize("setting", [{"base_url": "localhost:11434"}, {"api_key": "a\nb"}])
def test_a_bad_setting_is_named(serve, setting):
    with pytest.raises(InvalidInput, match="of the model 'm'"):
        serve("Fine.", **setting)


def test_the_loopback_server_streams_text_and_tool_calls(provider):
    step = Say("Looking.", calls=[("search", {"q": "tea"})])
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
    sdk = __import__(provider)
    with Loopback(step) as server:
        if provider == "openai":
            client = sdk.OpenAI(base_url=server.openai_url, api_key=KEY)
            with client.chat.completions.stream(**request) as stream:
                said = stream.get_final_completion().choices[0].message
            assert (said.content, said.tool_calls[0].function.arguments) == (
                "Looking.",
                '{"q": "tea"}',
            )
        else:
            client = sdk.Anthropic(base_url=server.anthropic_url, api_key=KEY)
            with client.messages.stream(**request) as stream:
                text, call = stream.get_final_message().content
            assert (text.text, call.input) == ("Looking.", {"q": "tea"})
