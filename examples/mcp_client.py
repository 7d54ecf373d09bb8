"""The official MCP client starts `lossless-memory mcp` and calls it. It needs the extra "mcp"."""

import asyncio
import os
import sysconfig
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

COMMAND = str(Path(sysconfig.get_path("scripts"), "lossless-memory"))


async def main(store: Path) -> None:
    arguments = ["mcp", "--url", str(store), "--starter"]
    server = StdioServerParameters(command=COMMAND, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        print("Tools:", *(tool.name for tool in (await client.list_tools()).tools))
        await client.call_tool("remember", {"content": "Ana lives in Lisbon."})
        found = await client.call_tool("recall", {"query": "Where does Ana live?"})
        print(found.structured_content["results"][0]["content"])


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder, "agent.duckdb")))
