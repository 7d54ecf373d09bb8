import pytest
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.test import TestModel as ScriptedModel

from tests.messages.formats.histories import PROMPT, Exchange, written
from tests.messages.formats.rules import CHECKS

SHAPES = {
    "objects": list,
    "dicts with bytes and times": ModelMessagesTypeAdapter.dump_python,
    "JSON": lambda messages: ModelMessagesTypeAdapter.dump_python(messages, mode="json"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_messages_go_back_as_the_objects_that_they_were(chat, shape):
    said = written(
        "pydantic_ai", Exchange("Hi.", "Ho.", [[("c1", "tides", "Noon.")]], True, True, True)
    )
    stored = chat.extend(SHAPES[shape](said))
    assert ModelMessagesTypeAdapter.validate_python([each.raw for each in stored]) == said
    assert chat.context(10_000, format="pydantic_ai").messages == said


def test_an_agent_runs_on_contexts_and_keeps_its_prompt_through_compaction(chat):
    agent = Agent(ScriptedModel(), system_prompt=PROMPT, output_type=int)

    @agent.tool
    def tide(ctx, port: str) -> str:
        if not ctx.retry:
            raise ModelRetry("Spell it out.")
        return "Noon."

    stored = 0
    for n in range(8):
        history = chat.context(500, format="pydantic_ai").messages
        result = agent.run_sync(f"When is tide {n}? " * 8, message_history=history)
        stored += len(result.new_messages())
        chat.sync(result.all_messages())
    assert len(chat.messages()) == stored
    for format, check in CHECKS.items():
        check(chat.context(5_000, format=format).messages)
    context = chat.context(500, format="anthropic")
    assert context.system == PROMPT
    assert "<history" in str(context.messages[0])
