"""Where the work left off: the user's last requests on a branch, and how each one ended."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from lossless_memory import Memory, Message
from lossless_memory.adapter import subject_of, words_of

Exchange: TypeAlias = list[Message]
"""A request and the reply that tells most about it. Either may be missing."""

_EXCHANGES = (2, 1)  # How many to show of the latest session, and of the one before it.
_SESSIONS_READ = 300
_MESSAGES_READ = 1_000
_SUBSTANTIAL = 400  # Characters. A reply of this length is a report in its own right.


def left_off(memory: Memory, branch: str | None, current: str | None) -> list[Exchange]:
    """Return the latest exchanges on a branch, or on any if it has none. Newest first."""
    found: list[Exchange] = []
    shown: set[str] = set()  # A fork begins with its original's messages.
    quotas = list(_EXCHANGES)
    for name in _sessions(memory, branch, current):
        messages = memory.conversation(name).messages(active=True, last=_MESSAGES_READ)
        exchanges = (each for each in _exchanges(messages) if each[-1].id not in shown)
        latest = list(islice(exchanges, quotas[0]))
        if latest:
            found += latest
            shown.update(message.id for message in messages)
            del quotas[0]
        if not quotas:
            break
    return found


def _sessions(memory: Memory, branch: str | None, current: str | None) -> list[str]:
    """Return the sessions that a person drove on a branch, or else all such. Latest first."""
    last: dict[str, Message] = {}
    for name in memory.conversations()[-_SESSIONS_READ:]:
        for message in memory.conversation(name).messages(active=True, last=1):
            if not (message.metadata.get("subagent") or message.metadata.get("headless")):
                last[name] = message
    latest = sorted(last, key=lambda name: (name == current, last[name].at))[::-1]
    here = [n for n in latest if n == current or last[n].metadata.get("branch") == branch]
    return here or latest


def _exchanges(messages: Sequence[Message]) -> Iterator[Exchange]:
    """Yield the exchanges, newest first. "Go on" and a host's notice belong to the one before."""
    endings: list[Message] = []  # The last reply of each turn since the request, newest first.
    routine: list[Message] = []  # The earliest prompt since then.
    is_ending = True
    for message in reversed(messages):
        words = words_of(message) if message.author in ("user", "assistant") else ""
        if message.author == "assistant":
            if words and is_ending:
                endings.append(message)
                is_ending = False
        elif words and subject_of(words):
            yield [message, *_most_telling(endings)]
            endings, routine, is_ending = [], [], True
        elif words:
            routine, is_ending = [message], True
        elif message.metadata.get("origin") == "meta":
            is_ending = True
    if routine or endings:
        yield [*routine, *_most_telling(endings)]


def _most_telling(endings: Sequence[Message]) -> list[Message]:
    """Return the latest report, and not the brief answer to "is it pushed?" that came after it."""
    if not endings:
        return []
    return [max(endings, key=lambda reply: min(len(words_of(reply)), _SUBSTANTIAL))]
