import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

from lossless_memory import InvalidInput, Memory
from lossless_memory.interfaces.mcp import create_server
from tests.loopback import Loopback
from tests.support import chatter, user
from tests.tools.world import BAD_CALLS, good_calls, populate

NOISY_SERVER = """
import os
from lossless_memory import Memory
from lossless_memory.interfaces.mcp import serve

def model(prompt):
    print("stray print")
    os.write(1, b"stray write")
    return "An account."

with Memory.open("memory://", llm=model) as memory:
    memory.remember("Likes tea.")
    serve(memory.tools())
"""


@pytest.fixture
def connect(program):
    def connect(url, *options, mode="auto"):
        arguments = ["mcp", "--url", str(url), *map(str, options)]
        server = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
        return Client(server, mode=mode, read_timeout_seconds=120)

    return connect


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    [block] = result.content
    assert json.loads(block.text) == result.structured_content
    assert result.is_error == ("error" in result.structured_content)
    return result.structured_content


def heed_ctrl_c():
    """A test run in the background of a shell ignores it, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def bare_server(*command):
    """Yields a server process that has shaken hands, and a function that asks it one thing."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(
        command, **pipes, text=True, env=buffered, preexec_fn=heed_ctrl_c
    ) as server:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        try:
            hello = {"capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}
            ask("initialize", protocolVersion="2025-06-18", **hello)
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            print(json.dumps(ready), file=server.stdin, flush=True)
            yield server, ask
        finally:
            server.kill()


def test_the_official_client_calls_every_tool_over_stdio(connect, tmp_path):
    store, config = tmp_path / "agent.duckdb", tmp_path / "config.toml"
    with Memory.open(store) as memory:
        world = populate(memory)
        odd = memory.remember("odd a\x00b\ud83d").id
        schemas = memory.tools(forget=True).schemas("mcp")

    async def session():
        async with connect(store, "--allow-forget", "--config", config) as client:
            listed = (await client.list_tools()).tools
            assert [t.model_dump(by_alias=True, exclude_none=True) for t in listed] == schemas
            assert {tool.name for tool in listed} == good_calls(world).keys() == BAD_CALLS.keys()
            for name, (arguments, expected) in good_calls(world).items():
                result = await call(client, name, **arguments)
                assert "error" not in result
                assert expected in json.dumps(result), name
            for name, (arguments, expected) in BAD_CALLS.items():
                assert expected in (await call(client, name, **arguments))["error"]
            assert "'recall'" in (await call(client, "recal"))["error"]
            assert (await call(client, "lcm_describe", id=odd))["content"] == "odd a\x00b\ufffd"
            assert (await call(client, "recall", query="odd\x00"))["results"][0]["id"] == odd

    def reply(request):  # A summary that cited an id which it was not shown would be refused.
        first = world.said[0].id
        return f"It was settled [{first}]." if first in json.dumps(request) else "It was settled."

    with Loopback(reply) as model:
        entry = (f'{key} = "{value}"' for key, value in model.model().items())
        config.write_text("\n".join(["[[llm.chain]]", *entry]))
        asyncio.run(session())


def test_two_servers_share_a_store_with_a_running_agent(connect, tmp_path):
    store, turns = tmp_path / "agent.duckdb", chatter(8)

    async def write(client, who):
        for n in range(5):
            assert "id" in await call(client, "remember", content=f"Note {n} of {who}.")

    def agent(chat):
        for turn in turns:
            chat.append(turn)
            chat.context(200)

    async def session(memory):
        scoped = store, "--scope", "ana", "--conversation", "chat"
        async with connect(*scoped) as one, connect(*scoped, mode="legacy") as two:
            running = asyncio.to_thread(agent, memory.conversation("chat"))
            await asyncio.gather(write(one, "one"), write(two, "two"), running)
            for client in (one, two):
                assert (await call(client, "list_memories"))["total"] == 10
                said = await call(client, "lcm_grep", pattern="Turn", scope="messages")
                assert [each["content"] for each in said["results"]] == [
                    turn["content"] for turn in turns
                ]

    with Memory.open(store) as default:
        default.remember("Of another scope.")
        memory = default.scope("ana")
        memory.conversation("other").append(user("Turn of another conversation."))
        asyncio.run(session(memory))
        assert len(memory.notes()) == 10
        assert memory.doctor().ok


def test_stdout_holds_nothing_but_protocol():
    with bare_server(sys.executable, "-c", NOISY_SERVER) as (server, ask):
        answer = ask("tools/call", name="lcm_synthesize_around", arguments={"period": "last 1h"})
        assert answer["result"]["structuredContent"]["content"] == "An account."
        # The SDK cannot read a lone surrogate. It says so, and carries on.
        assert "error" in ask("tools/call", name="recall", arguments={"query": "\ud83d"})
        assert not ask("tools/call", name="lcm_status")["result"]["isError"]
        rest, noise = server.communicate(timeout=30)
    assert (server.returncode, rest) == (0, "")
    assert "stray print" in noise
    assert "stray write" in noise


def test_ctrl_c_stops_a_server_whose_input_is_still_open(program):
    with bare_server(program, "mcp", "--url", "memory://", "--read-only") as (server, ask):
        assert "switched off" in str(ask("tools/call", name="remember"))
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == 0
        assert "Traceback" not in server.stderr.read()


def test_sigterm_closes_the_store(program, tmp_path):
    store = tmp_path / "agent.duckdb"
    with bare_server(program, "mcp", "--url", str(store)) as (server, ask):
        ask("tools/call", name="remember", arguments={"content": "Likes tea."})
        server.terminate()
        assert server.wait(30) == 0
    with Memory.open(shutil.copy(store, tmp_path / "alone.duckdb"), embedder=None) as memory:
        assert [note.text for note in memory.notes()] == ["Likes tea."]


def test_a_slow_model_holds_up_no_other_call():
    asked, released = threading.Event(), threading.Event()

    def model(_):
        asked.set()
        return "At last." if released.wait(30) else "Nobody came."

    async def session(tools):
        async with Client(create_server(tools)) as client:
            slow = asyncio.create_task(call(client, "lcm_synthesize_around", target="tea"))
            await asyncio.to_thread(asked.wait, 30)
            assert "id" in await call(client, "remember", content="Meanwhile.")
            released.set()
            assert (await slow)["content"] == "At last."

    with Memory.open("memory://", embedder=None, llm=model) as memory:
        memory.remember("Likes tea.")
        asyncio.run(session(memory.tools()))


def test_a_memory_is_not_a_toolset(memory):
    with pytest.raises(InvalidInput, match=r"memory\.tools\(\)"):
        create_server(memory)


def test_a_clients_own_arguments_are_ignored_and_named_but_a_misspelt_filter_is_not():
    async def ask(tools):
        async with Client(create_server(tools)) as client:
            added = {"wait_for_previous": True, "toolCallId": "t1", "sessionId": "s"}
            found = await call(client, "recall", query="kites", **added)
            assert found["ignored_arguments"] == list(added)
            assert found["results"][0]["content"] == "Likes kites"
            assert "since" in (await call(client, "recall", query="kites", snice="2024"))["error"]

    with Memory.open("memory://", embedder=None) as memory:
        memory.remember("Likes kites")
        asyncio.run(ask(memory.tools()))
