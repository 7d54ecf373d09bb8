"""An agent whose session survives a restart: python examples/agents_session.py

It needs the extra "agents", and writes agent.duckdb in the current folder. The model is scripted,
so that it runs without a key: give `Agent` a model's name to use a real one.
"""

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message

from lossless_memory import Memory
from lossless_memory.interfaces.openai_agents import LosslessSession

set_tracing_disabled(True)
model = ScriptedModel([[assistant_message("Noted.")], [assistant_message("In Lisbon.")]])
agent = Agent(name="Assistant", model=model)

for said in ("I moved to Lisbon in May.", "Where do I live?"):
    with Memory.open("agent.duckdb") as memory:  # Opened anew each time, as after a restart.
        session = LosslessSession("support-42", memory, budget=8_000)
        print(said, "->", Runner.run_sync(agent, said, session=session).final_output)

print("The last request began with:", model.last_call.input[0]["content"])
