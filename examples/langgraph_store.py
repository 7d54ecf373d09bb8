"""A graph that remembers across a restart: python examples/langgraph_store.py

It needs the extra "langgraph", and writes graph.duckdb in the current folder.
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from lossless_memory import Memory
from lossless_memory.interfaces.langgraph import LosslessStore


class State(TypedDict):
    text: str


def respond(state: State, runtime: Runtime) -> State:
    store, text = runtime.store, state["text"]
    if text.endswith("?"):
        [best] = store.search(("users", "ann"), query=text, limit=1)
        return {"text": f"You told me: {best.value['fact']}"}
    store.put(("users", "ann"), text, {"fact": text})
    return {"text": "Noted."}


builder = StateGraph(State).add_node(respond).add_edge(START, "respond")

for said in ("I drink green tea.", "I live in Lisbon.", "Where do I live?"):
    with Memory.open("graph.duckdb") as memory:  # Opened anew each time, as after a restart.
        graph = builder.compile(store=LosslessStore(memory))
        print(said, "->", graph.invoke({"text": said})["text"])
