"""A context engine for hermes-agent. The host finds `register` through our entry point."""

from typing import Any

__all__ = ["register"]


def register(ctx: Any) -> None:
    """Offer the engine, its hooks and `/lcm`. No store is opened until an agent uses the engine."""
    # These import the host, which is there whenever this is called.
    from lossless_memory.interfaces.hermes.engine import Engine
    from lossless_memory.interfaces.hermes.plugin import Plugin

    plugin = Plugin()
    ctx.register_context_engine(Engine(plugin))
    for hook in ("pre_llm_call", "post_llm_call", "subagent_start", "pre_gateway_dispatch"):
        ctx.register_hook(hook, getattr(plugin, hook))
    ctx.register_command(
        "lcm",
        plugin.command,
        description="Show or check the lossless memory",
        args_hint="status | doctor [apply]",
    )
