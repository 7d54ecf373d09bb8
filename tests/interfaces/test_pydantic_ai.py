import pytest
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as ScriptedModel

from lossless_memory.interfaces.pydantic_ai import LosslessCapability
from tests.messages.formats.rules import check_pydantic_ai


def model(requests):
    """Asked to note something, it calls `remember`. Otherwise it says "Done."."""

    def answer(messages, info):
        check_pydantic_ai(messages)
        requests.append((messages, info.instructions))
        last = messages[-1].parts[-1]
        _, asked, text = last.content.splitlines()[-1].partition("Note: ")
        notes = asked and last.part_kind == "user-prompt"
        return ModelResponse(
            [ToolCallPart("remember", {"content": text}) if notes else TextPart("Done.")]
        )

    return FunctionModel(answer)


@pytest.mark.parametrize("passes_history", [False, True])
def test_each_message_is_stored_once_and_the_model_gets_a_context(memory, chat, passes_history):
    requests, history = [], []
    said = [
        *(f"Parcel {n} is late again, so please look into it." for n in range(14)),
        "Yes.",
        "Yes.",
    ]
    capabilities = [LosslessCapability(memory, budget=300)]
    agent = Agent(
        model(requests),
        system_prompt="Be brief.",
        instructions="Be kind.",
        capabilities=capabilities,
    )
    for text in said:
        result = agent.run_sync(text, conversation_id="chat", message_history=history)
        history = result.all_messages() if passes_history else []
    assert [m.text for m in chat.messages()] == [t for text in said for t in (text, "Done.")]
    assert len(history) in (0, 2 * len(said))
    messages, instructions = requests[-1]
    assert instructions == "Be kind."
    assert messages[0].parts[0].content == "Be brief."
    assert str(messages).count("Be brief.") == 1
    assert "<history" in messages[0].parts[1].content
    assert messages[-1].parts[-1].content.endswith("Yes.")


def test_a_run_that_ends_in_an_output_tool_is_stored_once(memory, chat):
    agent = Agent(
        ScriptedModel(), output_type=int, capabilities=[LosslessCapability(memory, tools=False)]
    )
    history = []
    for n in range(3):
        history = agent.run_sync(
            f"Count {n}.", conversation_id="chat", message_history=history
        ).all_messages()
    assert [message.role for message in chat.messages()] == ["user", "assistant", "tool"] * 3


def test_tools_profile_and_recall_stay_in_the_users_scope(memory):
    requests = []
    agent = Agent(
        model(requests), capabilities=[LosslessCapability(memory, scope=lambda ctx: ctx.deps)]
    )

    def say(name, text):
        agent.run_sync(text, deps=name)
        return str(requests[-1])

    say("ann", "Note: The boat is called Marlin.")
    say("ann", "Always answer in French.")
    assert [note.text for note in memory.scope("ann").notes()] == ["The boat is called Marlin."]
    anns, bobs = say("ann", "What is the boat called?"), say("bob", "What is the boat called?")
    assert [(word in anns, word in bobs) for word in ("Marlin", "French")] == [(True, False)] * 2
