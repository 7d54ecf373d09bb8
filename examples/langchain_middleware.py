"""A LangChain agent that remembers: python examples/langchain_middleware.py

It needs the extra "langchain", and writes agent.duckdb in the current folder. The model is
scripted, so that it runs without a key: give `create_agent` a model's name to use a real one.
"""

from langchain.agents import create_agent
from langchain_core.language_models import SimpleChatModel

from lossless_memory import Memory
from lossless_memory.interfaces.langchain import LosslessMiddleware


class ScriptedModel(SimpleChatModel):
    """Knows where the user lives only if its request says so."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _call(self, messages, *_, **options):
        if not messages[-1].text.endswith("?"):
            return "Noted."
        return "In Lisbon." if "Lisbon" in str(messages) else "I don't know."


with Memory.open("agent.duckdb") as memory:
    agent = create_agent(ScriptedModel(), middleware=[LosslessMiddleware(memory)])
    for thread, said in ("monday", "I live in Lisbon."), ("friday", "Where do I live?"):
        state = agent.invoke({"messages": [said]}, {"configurable": {"thread_id": thread}})
        print(said, "->", state["messages"][-1].text)
