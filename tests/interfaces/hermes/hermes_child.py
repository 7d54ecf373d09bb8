"""Runs under HERMES_PYTHON: takes calls as lines of JSON, and makes them on the real host."""

import asyncio
import contextlib
import contextvars
import functools
import io
import json
import os
import runpy
import ssl
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

ports = set()


def allow_only_our_servers(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        address = arguments[:2]
    else:
        return
    if tuple(address) not in {("127.0.0.1", port) for port in ports}:
        raise OSError(f"The test allows no connection to {address}.")


class Host:
    """The host's modules are imported in the methods, once the sockets are blocked."""

    def enter(self, home, url):
        """Switch to a profile, whose model listens at `url`."""
        os.environ["HERMES_HOME"] = home
        ports.clear()
        self.allow(url)
        from hermes_state import SessionDB

        self.url = url
        self.database = SessionDB(Path(home) / "state.db")
        self.agents, self.histories = {}, {}

    def allow(self, url):
        ports.add(urlsplit(url).port)

    # An agent, driven as an application would

    def start(self, name, **settings):
        """Make an agent, which resumes its session if there is one. Return its engine's name."""
        from run_agent import AIAgent

        usual = {"session_id": name, "enabled_toolsets": ["context_engine", "todo", "delegation"]}
        agent = self.agents[name] = AIAgent(
            base_url=self.url,
            api_key="test",
            provider="custom",
            api_mode="chat_completions",
            model="main",
            quiet_mode=True,
            skip_context_files=True,
            session_db=self.database,
            **usual | settings,
        )
        self.histories[name] = self.database.get_messages_as_conversation(agent.session_id)
        return agent.context_compressor.name

    def say(self, name, text, **options):
        agent, history = self.agents[name], self.histories[name]
        result = agent.run_conversation(text, conversation_history=history, **options)
        self.histories[name] = result["messages"]
        return result["final_response"]

    def say_at_once(self, texts):
        with ThreadPoolExecutor(len(texts)) as threads:
            return list(threads.map(self.say, texts, texts.values()))

    def state(self, name):
        agent = self.agents[name]
        return {
            "id": agent.session_id,
            "compressions": agent.context_compressor.compression_count,
            "history": self.histories[name],
        }

    def announce(self, name):
        """Tell the engine of its session again."""
        agent = self.agents[name]
        agent.context_compressor.on_session_start(agent.session_id, platform="cli")

    def delegate(self, name, goal):
        from tools.delegate_tool import delegate_task

        return delegate_task(goal=goal, parent_agent=self.agents[name])

    def review(self, name):
        self.agents[name]._spawn_background_review(list(self.histories[name]), review_memory=True)
        for thread in threading.enumerate():
            if thread.name == "bg-review":
                thread.join()

    def example(self, *command):
        sys.argv = list(command)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(command[0], run_name="__main__")
        return printed.getvalue()

    def lcm(self, arguments):
        from hermes_cli.plugins import get_plugin_command_handler

        return get_plugin_command_handler("lcm")(arguments)

    # The host's own front ends, which keep to the profile that they were imported in

    def terminal(self, line):
        """Type a line into the CLI. Return what it printed, and the session's id after it."""
        import cli

        if not hasattr(self, "cli"):
            self.cli = cli.HermesCLI(toolsets=["context_engine"], ignore_rules=True)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            cli._cprint = print  # The usual one keeps hold of the first stdout that it saw.
            (self.cli.process_command if line.startswith("/") else self.cli.chat)(line)
        return printed.getvalue(), self.cli.session_id

    def gateway(self, user, text):
        """Hand the gateway a direct message, as a platform's adapter does. Return the answer."""
        from gateway.config import Platform
        from gateway.platforms.base import MessageEvent
        from gateway.run import GatewayRunner
        from gateway.session import SessionSource

        if not hasattr(self, "runner"):
            self.loop, self.runner = asyncio.Runner(), GatewayRunner()
        source = SessionSource(Platform.TELEGRAM, chat_id=user, user_id=user, chat_type="dm")
        handling = self.runner._handle_message(MessageEvent(text, source=source))
        return str(self.loop.run(handling, context=contextvars.copy_context()))


def main():
    sys.addaudithook(allow_only_our_servers)
    # The host reads every root certificate for each request, which would be most of our time.
    ssl.create_default_context = functools.cache(ssl.create_default_context)
    calls, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    host = Host()
    for line in calls:
        method, arguments, options = json.loads(line)
        try:
            answer = {"result": getattr(host, method)(*arguments, **options)}
        except Exception:  # noqa: BLE001 - It fails the test that made the call.
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
