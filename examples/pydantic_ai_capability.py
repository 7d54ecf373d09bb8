"""A Pydantic AI agent that remembers: python examples/pydantic_ai_capability.py

It needs the extra "pydantic-ai", and writes agent.duckdb in the current folder. The model is
scripted, so that it runs without a key: give `Agent` a model's name to use a real one.
"""

from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from lossless_memory import Memory
from lossless_memory.interfaces.pydantic_ai import LosslessCapability


def scripted(messages, info):
    """Know where the user lives only if the request says so."""
    if not messages[-1].parts[-1].content.endswith("?"):
        return ModelResponse([TextPart("Noted.")])
    return ModelResponse([TextPart("In Lisbon." if "Lisbon" in str(messages) else "I don't know.")])


with Memory.open("agent.duckdb") as memory:
    agent = Agent(FunctionModel(scripted), capabilities=[LosslessCapability(memory)])
    for conversation, said in ("monday", "I live in Lisbon."), ("friday", "Where do I live?"):
        print(said, "->", agent.run_sync(said, conversation_id=conversation).output)
