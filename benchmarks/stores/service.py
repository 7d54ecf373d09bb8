"""Whole turns over HTTP for 10,000 scopes on PostgreSQL, beside the same calls in Python.

python -m benchmarks.stores.service     # needs PostgreSQL; see tests/harness/postgres_server.py

A turn stores the user's message, fetches a context with recall and the profile, and stores the
reply. Each is the first in a scope that holds 4 messages. While they go on, the database is
killed and started again, the server is restarted, and every token is replaced. Nothing is embedded,
which would add the same time to both sides.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from benchmarks.speed.timing import report
from benchmarks.stores.postgres import fill
from lossless_memory import Memory
from tests.harness.postgres_server import Postgres
from tests.harness.seaweed import HOST, free_ports

MESSAGES = 4  # In each scope at the start. The fewer, the more the cost of HTTP shows.
COMPARED = 10  # One in so many turns is made in Python too.
QUESTION = {"role": "user", "content": "When does the ferry to Porto leave?", "id": "question"}
REPLY = {"role": "assistant", "content": "At nine on Monday.", "id": "reply"}
OPTIONS = {"budget": 4_000, "query": True, "profile": True}


class Service:
    """The `serve` command, and a client of it that tries again as a real one would."""

    def __init__(self, url, folder, scopes, workers):
        self._file, self._scopes = folder / "tokens.toml", scopes
        [port] = free_ports(1)
        self._command = [sys.executable, "-m", "lossless_memory.interfaces.cli", "serve"]
        self._command += ["--url", url, "--tokens", self._file, "--port", str(port)]
        self._command += ["--workers", str(workers)]
        self._connection = HTTPConnection(HOST, port)
        self.generation = 0
        self.refusals = Counter()

    def start(self):
        environment = os.environ | {"LOSSLESS_MEMORY_EMBEDDER__PROVIDER": "none"}
        self._process = subprocess.Popen(self._command, env=environment)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def replace_tokens(self):
        self.generation += 1
        with self._file.with_suffix(".new").open("w") as file:
            for scope in self._scopes:
                digest = hashlib.sha256(f"{scope}-{self.generation}".encode()).hexdigest()
                file.write(f'[[tokens]]\nsha256 = "{digest}"\nscopes = ["{scope}"]\n')
        self._file.with_suffix(".new").replace(self._file)

    def ask(self, token, route, body):
        """Return the status, or 0 if the server is away, and the answer."""
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        path = f"/v1/conversations/chat/{route}"
        try:
            self._connection.request("POST", path, json.dumps(body).encode(), headers)
            response = self._connection.getresponse()
            return response.status, json.load(response)
        except (OSError, HTTPException):
            self._connection.close()
            return 0, None

    def post(self, scope, route, body):
        while True:
            status, answer = self.ask(f"{scope}-{self.generation}", route, body)
            if status in (200, 201):
                return answer
            assert status in (0, 401, 503), answer
            self.refusals[status] += 1
            time.sleep(0.1)


def http_turn(service, scope):
    service.post(scope, "messages", {"messages": [QUESTION]})
    assert service.post(scope, "context", OPTIONS)["messages"]
    service.post(scope, "messages", {"messages": [REPLY]})


def python_turn(memory, scope):
    chat = memory.scope(scope).conversation("chat")
    chat.append(QUESTION)
    assert chat.context(**OPTIONS).messages
    chat.append(REPLY)


def crash(postgres):
    postgres.stop()
    time.sleep(3)
    postgres.start()


def milliseconds(turn, *arguments):
    started = time.perf_counter()
    turn(*arguments)
    return 1_000 * (time.perf_counter() - started)


def run(postgres, service, memory, scopes):
    over_http, in_python = [], []
    crashing = threading.Thread(target=crash, args=[postgres])
    for number, scope in enumerate(scopes):
        if number == len(scopes) // 4:
            crashing.start()
        elif number == len(scopes) // 2:
            service.stop()
            service.start()
        elif number == 3 * len(scopes) // 4:
            service.replace_tokens()
            report(new_tokens_work_after_ms=milliseconds(service.post, scope, "context", OPTIONS))
        over_http.append(milliseconds(http_turn, service, scope))
        if number % COMPARED == 0:
            in_python.append(milliseconds(python_turn, memory, f"python-{scope}"))
    crashing.join()
    for percentile in (50, 95):
        http, python = (
            statistics.quantiles(each, n=100)[percentile - 1] for each in (over_http, in_python)
        )
        report(percentile=percentile, http_ms=http, python_ms=python, ratio=http / python)


def check(service, memory, scopes):
    old_token, _ = service.ask(f"{scopes[0]}-1", "context", OPTIONS)
    wrong = 0
    for scope in scopes:
        stored = memory.scope(scope).conversation("chat").messages()
        wrong += [message.raw for message in stored[MESSAGES:]] != [QUESTION, REPLY]
    report(scopes=len(scopes), wrong=wrong, old_token=old_token, retried=dict(service.refusals))
    assert (wrong, old_token) == (0, 401)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scopes", type=int, default=10_000)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    scopes = [f"user-{number}" for number in range(arguments.scopes)]
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        twins = [f"python-{scope}" for scope in scopes[::COMPARED]]
        fill(postgres.url(), [*scopes, *twins], MESSAGES)
        service = Service(postgres.url(), Path(folder), scopes, arguments.workers)
        service.replace_tokens()
        service.start()
        try:
            with Memory.open(postgres.url(), embedder=None) as memory:
                run(postgres, service, memory, scopes)
                check(service, memory, scopes)
        finally:
            service.stop()


if __name__ == "__main__":
    main()
