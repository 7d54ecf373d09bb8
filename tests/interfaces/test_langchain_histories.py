"""Whatever is done to the history, the model sees what it would without the middleware."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

from lossless_memory.interfaces.langchain import LosslessMiddleware
from tests.interfaces.langchain_model import THREAD, ScriptedModel
from tests.support import assistant, user

THREAD_OR_NONE = pytest.mark.parametrize("config", [THREAD, {}], ids=["thread", "no thread"])


@tool
def look(what: str) -> str:
    """Look something up."""
    return f"Found {what}."


class Model(ScriptedModel):
    """Calls `look` if asked to, and numbers its replies."""

    def reply(self, messages):
        self.requests.append([message.text for message in messages])
        number, last = len(self.requests), messages[-1]
        _, asked, what = last.text.rpartition("Look up ")
        call = {"id": f"c{number}", "name": "look", "args": {"what": what}}
        wants_tool = asked and last.type == "human"
        return AIMessage("", tool_calls=[call]) if wants_tool else AIMessage(f"Reply {number}.")


def make(memory, *, saves=False, tools=(look,), others=()):
    """Return an agent and its model's requests, which hold the history and nothing else."""
    model = Model()
    quiet = {"profile": False, "recall": {"min_score": 1}, "tools": False}
    middleware = [*others, LosslessMiddleware(memory, **quiet)] if memory else others
    saver = InMemorySaver() if saves else None
    return create_agent(model, tools, middleware=middleware, checkpointer=saver), model.requests


def say(agent, *messages, config=THREAD):
    return agent.invoke({"messages": list(messages)}, config)["messages"]


def texts(chat, **options):
    return [message.text for message in chat.messages(**options)]


def edit(position):
    def script(agent):
        say(agent, "Send 100 EUR.")
        old = say(agent, "Look up Bob")[position]
        say(agent, old.model_copy(update={"content": "Changed."}), "Go ahead.")
        say(agent, old, "No, as before.")

    return script


def remove(position):
    def script(agent):
        say(agent, "One.")
        say(agent, RemoveMessage(say(agent, "Two.")[position].id), "Three.")
        say(agent, "Four.")

    return script


def replay_every_checkpoint(agent):
    for text in ("One.", "Look up two", "Three."):
        say(agent, text)
    for state in [state for state in agent.get_state_history(THREAD) if state.next == ("model",)]:
        agent.invoke(None, state.config)
        say(agent, "And then?")


def fork_and_return(agent):
    say(agent, "One.")
    early = agent.get_state(THREAD).config
    say(agent, "Two.")
    late = agent.get_state(THREAD).config
    say(agent, "Another two.", config=early)
    say(agent, "Three.", config=late)


def put_words_in_its_mouth(agent):
    say(agent, "One.")
    agent.update_state(THREAD, {"messages": [AIMessage("A human joined.")]})
    say(agent, "Two.")


@pytest.mark.parametrize(
    "script",
    [
        *map(edit, (0, 1, 2, 4, 5)),
        *map(remove, (1, 2, 3)),
        replay_every_checkpoint,
        fork_and_return,
        put_words_in_its_mouth,
    ],
)
def test_changes_to_a_checkpointed_state_reach_the_model(memory, script):
    (alone, expected), (agent, requests) = make(None, saves=True), make(memory, saves=True)
    script(alone)
    script(agent)
    assert requests == expected


@THREAD_OR_NONE
def test_changes_to_a_history_of_dicts_reach_the_model(memory, config):
    def script(agent):
        history = []
        for text in ("Send 100 EUR.", "Look up Bob", "Go ahead."):
            history += [
                user(text),
                assistant(say(agent, *history, user(text), config=config)[-1].text),
            ]
        say(agent, *history[:-1], config=config)
        say(agent, *history[:2], user("Look up Ann"), *history[3:], user("Well?"), config=config)
        say(agent, user("Send 10 EUR."), *history[1:], user("Well?"), config=config)

    (alone, expected), (agent, requests) = make(None), make(memory)
    script(alone)
    script(agent)
    assert requests == expected
    assert len(memory.conversations()) == len(memory.grep("Go ahead.")) == 1


@THREAD_OR_NONE
@pytest.mark.parametrize("window", [100, 4])
@pytest.mark.parametrize("forgets", ["its message", "a reply too", "the conversation"])
def test_a_history_of_dicts_is_stored_once_and_stays_forgotten(memory, config, window, forgets):
    agent, requests = make(memory)
    history = []

    def turn(text):
        reply = say(agent, *history[-window:], user(text), config=config)[-1]
        history.extend([user(text), assistant(reply.text)])

    for text in ("Hello.", "Look up it", "Yes.", "Yes.", "Look up more", "My PIN is 4711."):
        turn(text)
    [chat] = map(memory.conversation, memory.conversations())
    assert memory.status().messages == 16
    assert texts(chat, active=True)[:2] == ["Hello.", "Reply 1."]
    *_, pin, reply = chat.messages()
    if forgets == "the conversation":
        chat.forget()
    else:
        memory.forget(pin.id, *([reply.id] if forgets == "a reply too" else []))
    turn("Look up again")
    turn("Bye.")
    assert not memory.grep("4711")
    assert "4711" not in str(requests[-3:])
    assert memory.conversations() == [chat.id]


def test_a_forgotten_message_stays_out_of_a_copy_of_its_thread(memory):
    agent, requests = make(memory)
    held = say(agent, "My PIN is 4711.")
    memory.forget(memory.grep("4711")[0].id)
    say(agent, *held, "Look up it", config={"configurable": {"thread_id": "copy"}})
    assert not memory.grep("4711")
    assert "4711" not in str(requests[1:])


def test_chats_without_a_thread_that_open_alike_stay_apart(memory):
    agent, _ = make(memory)
    example = [user("2+2?"), assistant("4")]
    for opening in ([], example):
        histories = [[*opening, user("Hi.")], [*opening, user("Hi.")]]
        for text in ("I am Ann.", "I am Bob."):
            for history in histories:
                history += [assistant(say(agent, *history, config={})[-1].text), user(text)]
    chats = [memory.conversation(name) for name in memory.conversations()]
    assert [len(chat.messages(active=True)) for chat in chats] == [4, 4, 6, 6]


@pytest.mark.parametrize("lead", [[assistant("A human joined.")], [user("2+2?"), assistant("4")]])
def test_a_run_that_brings_a_reply_of_its_own_keeps_the_history(memory, chat, lead):
    agent, requests = make(memory)
    say(agent, "My order is 4711.")
    for text in ("Where is it?", "Look up it", "Where is it?"):
        say(agent, *lead, text)
        assert requests[-1][0] == "My order is 4711."
    assert texts(chat, active=True) == texts(chat)
    assert texts(chat).count("Where is it?") == 2


@pytest.mark.parametrize("kept", [1, 2])
def test_the_frameworks_own_summary_hides_nothing(memory, chat, kept):
    summarizer = FakeListChatModel(responses=["They talked."])
    shorten = SummarizationMiddleware(summarizer, trigger=("messages", 5), keep=("messages", kept))
    agent, _ = make(memory, saves=True, others=[shorten])
    for n in range(6):
        state = say(agent, f"Turn {n}.")
    assert "They talked." in state[0].text
    assert texts(chat, active=True) == [
        t for n in range(6) for t in (f"Turn {n}.", f"Reply {n + 1}.")
    ]


def test_an_edit_at_the_start_of_a_trimmed_state_keeps_what_went_before(memory, chat):
    agent, requests = make(memory, saves=True)
    say(agent, "One.")
    one, reply, two, _ = say(agent, "Two.")
    trimmed = [RemoveMessage(one.id), RemoveMessage(reply.id)]
    say(agent, *trimmed, HumanMessage("Deux.", id=two.id), "Three.")
    assert requests[-1] == ["One.", "Reply 1.", "Deux.", "Reply 2.", "Three."]


def test_parallel_runs_on_a_thread_lose_nothing(memory, chat):
    both_asked = threading.Barrier(2, timeout=20)

    class Slow(Model):
        def reply(self, messages):
            both_asked.wait()
            return AIMessage("Done.")

    agent = create_agent(Slow(), middleware=[LosslessMiddleware(memory)])
    agent.batch([{"messages": ["One."]}, {"messages": ["Two."]}], THREAD)
    assert sorted(texts(chat, active=True)) == ["Done.", "Done.", "One.", "Two."]


@THREAD_OR_NONE
@pytest.mark.parametrize("thread", [None, "its own", "its parent's"])
def test_a_subagent_has_its_own_conversation_and_its_brief_is_not_the_users(memory, config, thread):
    model = Model()
    helper, briefs = create_agent(model, middleware=[LosslessMiddleware(memory)]), model.requests

    @tool
    async def look(what: str) -> str:
        """Ask a helper."""
        own = {"its own": {"configurable": {"thread_id": what}}, "its parent's": config}.get(thread)
        state = await helper.ainvoke({"messages": [f"Find {what}. Always answer in French."]}, own)
        return state["messages"][-1].text

    agent, requests = make(memory, tools=[look])
    for text in ("Look up Acme", "Look up Zeta"):
        asyncio.run(agent.ainvoke({"messages": [text]}, config))
    assert briefs == [[f"Find {what}. Always answer in French."] for what in ("Acme", "Zeta")]
    assert "French" not in str(requests) + str(memory.profile())
    assert [match.record.author for match in memory.grep("French")] == ["system", "system"]


@pytest.mark.parametrize("saves", [False, True])
def test_an_agent_that_a_later_node_briefs_is_a_subagent(memory, chat, saves):
    (first, _), (helper, briefs), (last, requests) = make(memory), make(memory), make(memory)

    def research(state):
        helper.invoke({"messages": ["Always answer in French."]})

    steps = [("first", first), research, ("last", last)]
    graph = StateGraph(MessagesState).add_sequence(steps).set_entry_point("first")
    compiled = graph.compile(checkpointer=InMemorySaver() if saves else None)
    say(compiled, "One.")
    say(compiled, "Two.")
    assert briefs == [["Always answer in French."]] * 2
    assert requests[-1] == ["One.", "Reply 1.", "Reply 1.", "Two.", "Reply 2."]
    assert "French" not in str(texts(chat)) + str(memory.profile())


def test_a_brief_that_rearranges_the_users_words_is_not_the_users(memory, chat):
    (first, _), (helper, _) = make(memory), make(memory)

    def research(state):
        helper.invoke({"messages": ["I am allergic."]})

    graph = StateGraph(MessagesState).add_sequence([("first", first), research])
    say(graph.set_entry_point("first").compile(), "My sister is allergic. I am not.")
    assert texts(chat) == ["My sister is allergic. I am not.", "Reply 1."]
    assert chat.forget().counts == {"message": 4}
    assert not memory.grep("allergic")


def test_an_agent_after_a_router_that_was_shown_the_users_words_talks_to_the_user(memory, chat):
    (router, _), (agent, _) = make(memory), make(memory)

    def route(state):
        router.invoke({"messages": [f"Name the topic of this: '{state['messages'][-1].text}'"]})

    graph = StateGraph(MessagesState).add_sequence([route, ("agent", agent)])
    say(graph.set_entry_point("route").compile(), "I live in Ghent.")
    asked, _ = chat.messages(last=2)
    assert (asked.text, asked.author) == ("I live in Ghent.", "user")


@pytest.mark.parametrize("saves", [False, True])
def test_a_reply_whose_tool_fails_the_run_is_stored(memory, chat, saves):
    @tool
    def look(what: str) -> str:
        """Look something up."""
        raise OSError("No index.")

    agent, requests = make(memory, saves=saves, tools=[look])
    with pytest.raises(OSError, match="No index"):
        say(agent, "Look up it")
    say(agent, "Well?")
    assert texts(chat) == ["Look up it", 'look({"what": "it"})', "Well?", "Reply 2."]
    assert requests[-1] == ["Look up it", "Well?"]


def test_an_agent_that_is_a_graphs_node_talks_to_the_user(memory, chat):
    graph = StateGraph(MessagesState).add_node("agent", make(memory)[0]).set_entry_point("agent")
    compiled = graph.compile(checkpointer=InMemorySaver())
    say(compiled, "One.")
    say(compiled, "Two.")
    assert [message.author for message in chat.messages()] == ["user", "assistant"] * 2


@THREAD_OR_NONE
def test_a_caller_that_rewords_each_reply_stores_each_request_once(memory, config):
    agent, requests = make(memory)
    history = []
    for n in range(4):
        history.append(user(f"Turn {n}."))
        history.append(assistant(f"**{say(agent, *history, config=config)[-1].text}**"))
    assert requests[-1] == [message["content"] for message in history[:-1]]
    assert len(memory.grep("Turn")) == 4
