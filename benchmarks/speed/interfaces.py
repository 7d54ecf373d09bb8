"""Time every documented call through Python, asyncio, the tools, HTTP and the command line.

    python -m benchmarks.speed.interfaces [--sizes 1000 20000] [--cpu] [--only grep recall]

interfaces.toml has the calls. The messages are Memora's, a tenth of them in one conversation, with
a note for every twentieth, in DuckDB, with no embedder and a scripted model. A cell has the median
in ms for each size; `first` is Python's first call. HTTP includes its client. A command runs in
this process, so it opens the store but imports nothing.
"""

import ast
import asyncio
import cProfile
import inspect
import json
import re
import shlex
import tempfile
import tomllib
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from string import Template
from unittest import mock

import click
from click.testing import CliRunner
from fastapi.testclient import TestClient

from benchmarks.quality import datasets
from benchmarks.speed import timing
from lossless_memory import AsyncMemory, Conversation, Memory, Prompt, evaluate
from lossless_memory.interfaces.cli.app import root
from lossless_memory.interfaces.http import create_app

TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
COLUMNS = ("first", "python", "async", "tool", "http", "command")
CHAT = 50
PROFILE = cProfile.Profile()


def model(prompt: Prompt) -> str:
    if prompt.schema:
        return json.dumps({name: [] for name in prompt.schema["properties"]})
    return "They talked about their plans and what they like."


OPEN = partial(Memory.open, embedder=None, llm=model)


class Given:
    """What the table's calls need. Each method makes one thing, new if a call would use it up."""

    def __init__(self, memory: Memory, folder: Path, said: list[dict]) -> None:
        self._memory, self._folder, self._said, self._numbers = memory, folder, said, count()

    def query(self) -> str:
        return "which film did I like"

    def text(self) -> str:
        return f"Parcel {next(self._numbers)} goes to the depot"

    def name(self) -> str:
        return self._memory.topics(limit=1)[0].name

    def history(self) -> list[dict]:
        return self._said[:CHAT]

    def message(self) -> str:
        return self._memory.conversation("long").append({"role": "user", "content": self.text()}).id

    def chat(self) -> str:
        chat = self._memory.conversation(f"chat-{next(self._numbers)}")
        chat.extend(self.history())
        return chat.id

    def summary(self) -> str:
        return self._memory.conversation("long").outline().summaries[0]

    def note(self) -> str:
        return self._memory.remember(self.text()).id

    other = note

    def retired(self) -> str:
        return self._memory.supersede(self.note(), self.note()).target

    def scope(self) -> str:
        name = f"scope-{next(self._numbers)}"
        self._memory.scope(name).conversation("chat").extend(self.history())
        return name

    def url(self) -> str:
        return str(self._folder / "store.duckdb")

    def folder(self) -> str:
        return str(self._folder / "export")

    def path(self) -> str:
        return str(self._folder / f"file-{next(self._numbers)}")

    def dump(self) -> str:
        self._memory.dump(path := self.path())
        return path

    def transcript(self) -> str:
        return self._lines(self.history())

    def log(self) -> str:
        session = self.text()
        return self._lines(
            {"type": said["role"], "message": said, "sessionId": session, "uuid": f"{session} {n}"}
            | {"parentUuid": f"{session} {n - 1}" if n else None}
            for n, said in enumerate(self.history())
        )

    def _lines(self, values: Iterator[dict] | list[dict]) -> str:
        path = Path(self.path() + ".jsonl")
        path.write_text("".join(json.dumps(value) + "\n" for value in values))
        return str(path)


class Interfaces:
    """Each method turns a cell of the table, and what it is given, into an action to time."""

    def __init__(self, memory: Memory, url: str, client: TestClient, loop: asyncio.Runner) -> None:
        self._memory, self._url, self._client, self._loop = memory, url, client, loop
        self._waiting, self._tools = AsyncMemory(memory), memory.tools(forget=True)

    def prepare(self, interface: str, cell: str, given: dict) -> Callable[[], object]:
        if interface in ("python", "async"):
            memory = self._memory if interface == "python" else self._waiting
            names = {**given, "memory": memory, "evaluate": evaluate}
            return partial(self._python, compile(cell, "<table>", "eval"), names)
        spelled = {name: x if isinstance(x, str) else json.dumps(x) for name, x in given.items()}
        if interface == "http":
            request, brace, body = cell.partition(" {")
            filled = [Template(part).substitute(spelled) for part in (request, brace + body)]
            return partial(self._http, *filled[0].split(" ", 1), filled[1])
        run = self._tool if interface == "tool" else self._command
        return partial(run, Template(cell).substitute(spelled))

    def _python(self, code: object, names: dict) -> None:
        result = eval(code, names)
        if inspect.iscoroutine(result):
            self._loop.run(result)

    def _tool(self, line: str) -> None:
        name, _, arguments = line.partition(" ")
        result = self._tools.call(name, arguments)
        assert "error" not in result, result

    def _http(self, method: str, path: str, body: str) -> None:
        headers = {"Content-Type": "application/json"}
        response = self._client.request(method, path, content=body or None, headers=headers)
        assert response.is_success, response.text

    def _command(self, line: str) -> None:
        with mock.patch.object(Memory, "open", OPEN):
            ran = CliRunner().invoke(root, ["--url", self._url, *shlex.split(line)])
        assert ran.exit_code == 0, ran.output


def fill(url: str, said: list[dict], size: int) -> None:
    """Write a store whose background work is all done, and close it."""
    stream = cycle(said)
    with OPEN(url) as memory:
        for number in range(size * 9 // 10 // CHAT):
            memory.conversation(str(number)).extend(islice(stream, CHAT))
        memory.conversation("long").extend(islice(stream, size // 10))
        for number, message in enumerate(islice(stream, size // 20)):
            memory.remember(f"{number}: {message['content'][:120]}")
        memory.conversation("long").compact(2_000)
        memory.dream()
        memory.extract_entities()
        memory.embed_pending()
        memory.profile()


def names_in(cell: str, interface: str) -> list[str]:
    if interface in ("python", "async"):
        return [node.id for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name)]
    return Template(cell).get_identifiers()


def measure(said: list[dict], size: int, options: Namespace) -> Iterator[tuple[str, str, float]]:
    """Yield a call's name, a column and its seconds."""
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
        url = str(Path(folder, "store.duckdb"))
        fill(url, said, size)
        with OPEN(url) as memory, TestClient(create_app(memory), "http://127.0.0.1") as client:
            given = Given(memory, Path(folder), said)
            interfaces = Interfaces(memory, url, client, loop)

            def run(call: dict, interface: str, cell: str) -> float:
                needs = [*call.get("after", ()), *names_in(cell, interface)]
                made = {name: getattr(given, name)() for name in needs if name in vars(Given)}
                memory.embed_pending()  # What those wrote is indexed off the clock.
                action = interfaces.prepare(interface, cell, made)
                if interface == options.profile:
                    action = partial(PROFILE.runcall, action)
                return timing.timed(action, cpu=options.cpu)

            for name in options.only:
                call = TABLE["calls"][name]
                for interface in COLUMNS[1:]:
                    cell = call.get("python" if interface == "async" else interface)
                    if cell and (interface, name) != ("async", "evaluate"):
                        first = run(call, interface, cell)
                        if interface == "python":
                            yield name, "first", first
                        runs = options.runs if first < 0.2 else 1
                        yield (
                            name,
                            interface,
                            median(run(call, interface, cell) for _ in range(runs)),
                        )


def not_timed() -> list[str]:
    """Return each method, tool, route and command that the table lacks."""
    cells = defaultdict(str)
    for call in TABLE["calls"].values():
        for interface, cell in call.items():
            cells[interface] += f"\n{cell} "
    with OPEN("memory://") as memory:
        tools, paths = memory.tools(forget=True).names, create_app(memory).openapi()["paths"]
    members = [*inspect.getmembers(Memory, callable), *inspect.getmembers(Conversation, callable)]
    wanted = [(name, "python", rf"\.{name}\(") for name, _ in members if name[0] != "_"]
    wanted += [(name, "tool", rf"\n{name} ") for name in tools]
    wanted += [(name, "command", rf"\n{name} ") for name in root.list_commands(click.Context(root))]
    for path, methods in paths.items():
        pattern = re.sub(r"\{\w+\}", "[^/ ]+", path)
        wanted += [(f"{each} {path}", "http", rf"{each.upper()} {pattern}[ ?]") for each in methods]
    return [name for name, interface, pattern in wanted if not re.search(pattern, cells[interface])]


def main() -> None:
    parser = timing.parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 20_000])
    parser.add_argument("--only", nargs="+", choices=TABLE["calls"], default=list(TABLE["calls"]))
    parser.add_argument("--runs", type=int, default=5, help="after the first; one if that is slow")
    parser.add_argument("--profile", choices=("python", "tool", "command"))
    options = parser.parse_args()
    said = [
        {"role": message["role"], "content": message["content"]}
        for chat in datasets.load(options.data, "memora")
        for message in chat.messages
    ]
    figures = defaultdict(list)
    for size in options.sizes:
        for name, column, seconds in measure(said, size, options):
            figures[name, column].append(f"{1000 * seconds:.{int(seconds < 0.01)}f}")
    print(
        f"{'messages: ' + ' / '.join(map(str, options.sizes)):24}", *(f"{c:>12}" for c in COLUMNS)
    )
    for name in options.only:
        print(f"{name:24}", *(f"{' / '.join(figures[name, column]):>12}" for column in COLUMNS))
    for name in not_timed():
        print(f"Left out: {name}, since {TABLE['left_out'].get(name, 'THE TABLE LACKS IT')}.")
    if options.profile:
        PROFILE.print_stats("cumulative")


if __name__ == "__main__":
    main()
