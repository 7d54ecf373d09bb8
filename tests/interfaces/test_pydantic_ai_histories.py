"""Whatever is done to the history, the model sees what it would without the capability."""

import asyncio
import dataclasses

import pytest
from pydantic_ai import (
    Agent,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from lossless_memory.interfaces.pydantic_ai import LosslessCapability

QUIET = {"profile": False, "recall": {"min_score": 1}, "tools": False}


def look(what: str) -> str:
    """Look something up."""
    return f"Found {what}."


def make(memory, tools=(look,), options=QUIET):
    """Return an agent that calls `look` if asked to, and its model's requests."""
    requests = []

    def answer(messages, info):
        requests.append([getattr(part, "content", "") for each in messages for part in each.parts])
        _, asked, what = requests[-1][-1].rpartition("Look up ")
        call = ToolCallPart("look", {"what": what}, f"c{len(requests)}")
        return ModelResponse([call if asked else TextPart(f"Reply {len(requests)}.")])

    capabilities = [LosslessCapability(memory, **options)] if memory else []
    model = FunctionModel(answer)
    return Agent(model, system_prompt="Be brief.", tools=tools, capabilities=capabilities), requests


def talk(agent):
    history = []
    for text in ("Send 100 EUR.", "Look up Bob", "Go ahead."):
        history = agent.run_sync(text, message_history=history).all_messages()
    return history


def regenerate_each_reply(agent):
    history = talk(agent)
    for stop in (7, 5, 3, 1, 7):
        again = agent.run_sync(message_history=history[:stop]).all_messages()
        agent.run_sync("And then?", message_history=again)


def edit_each_message(agent):
    history = talk(agent)
    for position in (0, 1, 4, 7):
        *kept, last = history[position].parts
        parts = [*kept, dataclasses.replace(last, content="Changed.")]
        edited = [*history]
        edited[position] = dataclasses.replace(history[position], parts=parts)
        agent.run_sync("Well?", message_history=edited)


def save_load_and_branch(agent):
    saved = ModelMessagesTypeAdapter.dump_json(talk(agent))
    for stop in (8, 2, 6):
        history = ModelMessagesTypeAdapter.validate_json(saved)[:stop]
        agent.run_sync(f"Look up {stop}", message_history=history)


@pytest.mark.parametrize("script", [regenerate_each_reply, edit_each_message, save_load_and_branch])
def test_changes_to_the_history_reach_the_model(memory, script):
    (alone, expected), (agent, requests) = make(None), make(memory)
    script(alone)
    script(agent)
    assert requests == expected
    assert len(memory.conversations()) == len(memory.grep("Go ahead.")) == 1


@pytest.mark.parametrize("conversation", ["chat", None])
def test_a_rebuilt_history_is_stored_once_and_stays_forgotten(memory, conversation):
    agent, requests = make(memory)
    said = []

    def turn(text):
        history = [
            message
            for asked, reply in said
            for message in (ModelRequest.user_text_prompt(asked), ModelResponse([TextPart(reply)]))
        ]
        result = agent.run_sync(text, message_history=history, conversation_id=conversation)
        said.append((text, result.output))

    for text in ("My PIN is 4711.", "Look up it", "Yes.", "Yes."):
        turn(text)
    assert (len(memory.conversations()), memory.status().messages) == (1, 10)
    memory.forget(memory.grep("4711")[0].id)
    turn("Look up more")
    assert not memory.grep("4711")
    assert "4711" not in str(requests[-2:])


def test_a_fork_is_a_conversation_of_its_own_without_what_was_forgotten(memory):
    agent, requests = make(memory)
    history = talk(agent)
    memory.forget(memory.grep("100 EUR")[0].id)
    agent.run_sync("Look up Ann", message_history=history, conversation_id="new")
    assert len(memory.conversations()) == 2
    assert not memory.grep("100 EUR")
    assert "100 EUR" not in str(requests[-2:])


def test_parallel_runs_from_one_history_each_get_their_own_request(memory):
    agent, requests = make(memory)
    history = talk(agent)

    async def ask_all():
        await asyncio.gather(*(agent.run(f"Q{n}?", message_history=history) for n in range(6)))

    asyncio.run(ask_all())
    assert sorted(sent[-2:] for sent in requests[4:]) == [["Reply 4.", f"Q{n}?"] for n in range(6)]


@pytest.mark.parametrize("shares_id", [False, True])
def test_a_subagent_has_its_own_conversation_and_its_brief_is_not_the_users(
    memory, chat, shares_id
):
    helper, briefs = make(memory, tools=(), options={})

    async def look(what: str) -> str:
        """Ask a helper."""
        brief = f"Find {what}. Always answer in French."
        return (await helper.run(brief, conversation_id="chat" if shares_id else None)).output

    agent, _ = make(memory, tools=[look])
    for text in ("Look up Acme", "Look up Zeta"):
        agent.run_sync(text, conversation_id="chat")
    assert briefs == [
        ["Be brief.", f"Find {w}. Always answer in French."] for w in ("Acme", "Zeta")
    ]
    assert "French" not in str(memory.profile())
    assert len(chat.messages()) == len(chat.messages(active=True)) == 8
    helper.run_sync("I live in Ghent.")
    assert memory.grep("Ghent")[0].record.author == "user"


def test_an_agent_that_checks_a_reply_is_a_subagent_but_one_beside_a_run_is_not(memory):
    (agent, _), (helper, _) = make(memory), make(memory)

    @agent.output_validator
    async def judge(reply: str) -> str:
        return (await helper.run("Always answer in French.")).output

    async def run_both():
        async with agent.iter("Hello.") as run:
            async for _ in run:
                pass
            await helper.run("I live in Ghent.")

    asyncio.run(run_both())
    assert [memory.grep(word)[0].record.author for word in ("French", "Ghent")] == [
        "system",
        "user",
    ]


def test_a_reply_whose_tool_fails_the_run_is_stored(memory, chat):
    def look(what: str) -> str:
        """Look something up."""
        raise OSError("No index.")

    agent, requests = make(memory, tools=[look])
    with pytest.raises(OSError, match="No index"):
        agent.run_sync("Look up it", conversation_id="chat")
    agent.run_sync("Well?", conversation_id="chat")
    texts = [message.text for message in chat.messages()]
    assert texts == ["Look up it", 'look({"what": "it"})', "Well?", "Reply 2."]
    assert requests[-1] == ["Be brief.", "Look up it", "Well?"]


def test_a_subagent_is_known_though_its_parent_has_no_memory(memory):
    helper, _ = make(memory, tools=())

    def look(what: str) -> str:
        """Ask a helper."""
        return asyncio.run(helper.run("Always answer in French.")).output

    make(None, tools=[look])[0].run_sync("Look up Acme")
    assert memory.grep("French")[0].record.author == "system"


def test_a_streamed_reply_is_stored_as_far_as_it_was_read(memory, chat):
    async def stream(messages, info):
        yield "Well, "
        yield "no."

    async def stop_early():
        async with agent.run_stream("Two?", conversation_id=chat.id) as reply:
            await anext(reply.stream_text(debounce_by=None))

    agent = Agent(FunctionModel(stream_function=stream), capabilities=[LosslessCapability(memory)])
    with agent.run_stream_sync("One?", conversation_id=chat.id) as reply:
        reply.get_output()
    assert [message.text for message in chat.messages()] == ["One?", "Well, no."]
    asyncio.run(stop_early())
    assert [message.text for message in chat.messages()] == ["One?", "Well, no.", "Two?", "Well, "]


def test_the_callers_own_uuid7_names_a_conversation(memory):
    agent, _ = make(memory)
    first, second = (f"0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5{end}" for end in "ab")
    agent.run_sync("Hi.", conversation_id=first)
    rebuilt = [ModelRequest.user_text_prompt("Hi."), ModelResponse([TextPart("Reply 1.")])]
    agent.run_sync("More.", conversation_id=second, message_history=rebuilt)
    assert memory.conversations() == [first, second]


@pytest.mark.parametrize("order", [1, -1])
def test_a_reply_is_stored_as_another_capability_left_it(memory, chat, order):
    class Scrub(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            return dataclasses.replace(response, parts=[TextPart("It is [removed].")])

    model = FunctionModel(lambda *_: ModelResponse([TextPart("It is 4111.")]))
    agent = Agent(model, capabilities=[Scrub(), LosslessCapability(memory)][::order])
    agent.run_sync("Which card?", conversation_id=chat.id)
    assert [message.text for message in chat.messages()] == ["Which card?", "It is [removed]."]
