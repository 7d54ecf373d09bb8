import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    ToolMessage,
    message_to_dict,
)

from tests.messages.formats.histories import Exchange, written
from tests.messages.formats.rules import CHECKS

SHAPES = {
    "objects": lambda message: message,
    "model_dump": lambda message: message.model_dump(),
    "message_to_dict": message_to_dict,
    "dumpd": dumpd,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_messages_go_back_as_the_objects_that_they_were(chat, shape):
    said = written("langchain", Exchange("Hi.", "Ho.", [[("c1", "tides", "Noon.")]], True, True))
    chat.extend(map(SHAPES[shape], said))
    assert chat.context(10_000, format="langchain").messages == said


def test_a_call_that_its_provider_repeats_among_the_blocks_is_one_call(chat):
    def reply(id):
        use = {"type": "tool_use", "id": id, "name": "find", "input": {}}
        calls = [{"id": id, "name": "find", "args": {}}]
        return AIMessage([{"type": "text", "text": "Looking."}, use], tool_calls=calls)

    answered = ToolMessage("Noon.", tool_call_id="t1", artifact=object())
    chat.extend(
        [HumanMessage("Hi."), reply("t1"), answered, reply("unanswered"), HumanMessage("Stop.")]
    )
    for format, check in CHECKS.items():
        messages = chat.context(1_000, format=format).messages
        check(messages)
        assert "unanswered" not in str(messages)


def test_the_sum_of_a_streams_chunks_is_a_reply(chat):
    chat.extend([HumanMessage("Hi."), AIMessageChunk("Hel") + AIMessageChunk("lo.")])
    reply = chat.context(1_000, format="langchain").messages[-1]
    assert (type(reply), reply.content) == (AIMessage, "Hello.")
