"""Time the same calls through Python, asyncio, the tools, HTTP and the command line.

    python -m benchmarks.speed.interfaces [--sizes 1000 20000] [--cpu]

The messages are Memora's, in DuckDB, with no embedder. A line gives each interface's median in ms.
HTTP includes its client. A command runs in this process, so it opens the store but imports nothing.
"""

import asyncio
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from click.testing import CliRunner
from fastapi.testclient import TestClient

from benchmarks.quality import datasets
from benchmarks.speed import timing
from lossless_memory import AsyncMemory, Memory
from lossless_memory.interfaces.cli.app import root
from lossless_memory.interfaces.http import create_app

RUNS, CHAT = 7, 50
QUERY, WORD = "which film did I like", "museum"


class Call(NamedTuple):
    python: Callable[[Any], Any]
    command: list[str]
    tool: tuple[str, dict] | None = None
    http: tuple[str, str, dict] | None = None


CALLS = {
    "recall": Call(
        lambda memory: memory.recall(QUERY),
        ["recall", QUERY],
        ("recall", {"query": QUERY, "limit": 10}),
        ("GET", "/v1/retrieve", {"params": {"query": QUERY, "limit": 10}}),
    ),
    "grep": Call(lambda memory: memory.grep(WORD), ["grep", WORD], ("lcm_grep", {"pattern": WORD})),
    "context": Call(
        lambda memory: memory.conversation("0").context(8_000, query=QUERY),
        ["context", "0", "--query", QUERY],
        http=("POST", "/v1/conversations/0/context", {"json": {"budget": 8_000, "query": QUERY}}),
    ),
    "profile": Call(
        lambda memory: memory.profile(), ["profile"], ("profile", {}), ("GET", "/v1/profile", {})
    ),
    "remember": Call(
        lambda memory: memory.remember("Likes tea"),
        ["remember", "Likes tea"],
        ("remember", {"content": "Likes tea"}),
        ("POST", "/v1/memories", {"json": {"content": "Likes tea"}}),
    ),
    "notes": Call(
        lambda memory: memory.notes(), ["notes"], ("list_memories", {}), ("GET", "/v1/memories", {})
    ),
    "activity": Call(lambda memory: memory.activity(), ["activity"], ("recent_activity", {})),
    "topics": Call(lambda memory: memory.topics(), ["topics"], ("topics", {})),
    "status": Call(lambda memory: memory.status(), ["status"], ("lcm_status", {})),
}


def fill(memory: Memory, data: Path, size: int) -> None:
    said = [message for chat in datasets.load(data, "memora") for message in chat.messages]
    plain = ({key: message[key] for key in ("role", "content")} for message in cycle(said))
    for number in range(size // CHAT):
        memory.conversation(str(number)).extend(islice(plain, CHAT))
    memory.embed_pending()


def actions(call: Call, memory: Memory, url: str, client: TestClient, loop: asyncio.Runner) -> dict:
    waiting, tools = AsyncMemory(memory), memory.tools()

    def tool() -> None:
        assert "error" not in tools.call(*call.tool)

    def http() -> None:
        method, path, arguments = call.http
        client.request(method, path, **arguments).raise_for_status()

    def command() -> None:
        variables = {"LOSSLESS_MEMORY_URL": url, "LOSSLESS_MEMORY_EMBEDDER__PROVIDER": "none"}
        ran = CliRunner().invoke(root, call.command, env=variables)
        assert ran.exit_code == 0, ran.output

    found = {
        "python": partial(call.python, memory),
        "async": lambda: loop.run(call.python(waiting)),
        "tool": call.tool and tool,
        "http": call.http and http,
        "command": command,
    }
    return {name: action for name, action in found.items() if action}


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 20_000])
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
            url = str(Path(folder, "store.duckdb"))
            with Memory.open(url, embedder=None) as memory:
                fill(memory, options.data, size)
                client = TestClient(create_app(memory), base_url="http://127.0.0.1")
                for name, call in CALLS.items():
                    medians = {
                        interface: 1000
                        * median(timing.timed(act, cpu=options.cpu) for _ in range(RUNS))
                        for interface, act in actions(call, memory, url, client, loop).items()
                    }
                    timing.report(size=size, call=name, **medians)


if __name__ == "__main__":
    main()
