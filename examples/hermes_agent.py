"""Hermes finds what an earlier session was told: python examples/hermes_agent.py URL MODEL

Run it with Hermes's own Python, once hermes_config.yaml is merged into its config. URL is that of
an OpenAI-compatible server, and OPENAI_API_KEY holds its key, if it needs one.
"""

import os
import sys

from run_agent import AIAgent

url, model = sys.argv[1:]

for said in ("The vault code is 7391.", "Search all our conversations for the vault code."):
    agent = AIAgent(  # Each agent starts a session of its own.
        base_url=url,
        api_key=os.environ.get("OPENAI_API_KEY", "none"),
        provider="custom",
        model=model,
        enabled_toolsets=["context_engine"],
        quiet_mode=True,
    )
    print(said, "->", agent.chat(said))
