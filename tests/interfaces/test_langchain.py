import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

from lossless_memory import InvalidInput
from lossless_memory.interfaces.langchain import LosslessMiddleware
from tests.interfaces.langchain_model import THREAD, ScriptedModel
from tests.messages.formats.rules import check_langchain
from tests.support import system, user


class Model(ScriptedModel):
    """Asked to note something, it calls `remember`. Otherwise it says "Done."."""

    def reply(self, messages):
        check_langchain(messages)
        self.requests.append(messages)
        _, asked, text = messages[-1].text.splitlines()[-1].partition("Note: ")
        call = {"id": "c1", "name": "remember", "args": {"content": text}}
        return (
            AIMessage("", tool_calls=[call])
            if asked and messages[-1].type == "human"
            else AIMessage("Done.")
        )


@pytest.mark.parametrize("history_in", ["the memory", "a checkpointer", "the caller"])
def test_each_message_is_stored_once_and_the_model_gets_a_context(memory, chat, history_in):
    model, said = Model(), [f"Parcel {n} is late again, so please look into it." for n in range(14)]
    saver = InMemorySaver() if history_in == "a checkpointer" else None
    agent = create_agent(
        model, middleware=[LosslessMiddleware(memory, budget=300)], checkpointer=saver
    )
    held = []
    for text in [*said, "Yes.", "Yes."]:
        prompt = [] if saver and model.requests else [system("Be brief.")]
        agent.invoke({"messages": [*prompt, *held, user(text)]}, THREAD)
        if history_in == "the caller":
            held += [user(text), {"role": "assistant", "content": "Done."}]
    assert [m.text for m in chat.messages()] == [
        t for text in [*said, "Yes.", "Yes."] for t in (text, "Done.")
    ]
    prompt, first, *_, last = model.requests[-1]
    assert prompt.text == "Be brief."
    assert "<history" in first.text
    assert last.text.endswith("Yes.")


def test_tools_profile_and_recall_stay_in_the_users_scope(memory):
    model = Model()
    middleware = LosslessMiddleware(memory, scope=lambda runtime: runtime.context["user"])
    agent = create_agent(model, middleware=[middleware])

    def say(name, text):
        asyncio.run(agent.ainvoke({"messages": [text]}, context={"user": name}))
        return str(model.requests[-1])

    say("ann", "Note: The boat is called Marlin.")
    say("ann", "Always answer in French.")
    assert [note.text for note in memory.scope("ann").notes()] == ["The boat is called Marlin."]
    anns, bobs = say("ann", "What is the boat called?"), say("bob", "What is the boat called?")
    assert [(word in anns, word in bobs) for word in ("Marlin", "French")] == [(True, False)] * 2


def test_options_are_checked_at_once(memory):
    assert [tool.name for tool in LosslessMiddleware(memory, tools="recall").tools] == ["recall"]
    assert LosslessMiddleware(memory, tools=False).tools == []
    for bad in ({"scope": "ann"}, {"tools": ["recal"]}, {"budget": "much"}, {"timezone": "Mars"}):
        with pytest.raises(InvalidInput):
            LosslessMiddleware(memory, **bad)


@pytest.mark.parametrize("is_node", [False, True])
def test_tools_work_on_the_threads_conversation(memory, is_node):
    class Greps(Model):
        def reply(self, messages):
            call = {"id": "c1", "name": "lcm_grep", "args": {"pattern": "ketch"}}
            asked = messages[-1].type == "human"
            return AIMessage("", tool_calls=[call]) if asked else AIMessage(messages[-1].text)

    agent = create_agent(Greps(), middleware=[LosslessMiddleware(memory, tools="lcm_grep")])
    if is_node:
        agent = StateGraph(MessagesState).add_node("a", agent).set_entry_point("a").compile()
    memory.conversation("chat").append(user("My ketch is called Marlin."))
    assert "Marlin" in agent.invoke({"messages": ["Its name?"]}, THREAD)["messages"][-1].text
