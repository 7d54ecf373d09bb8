"""Make the ids of tool calls acceptable to a provider."""

import copy
import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lossless_memory.messages.formats.neutral import Json

LONGEST_SUFFIX = "_dup9999"

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_HASH_BYTES = 6


class IdField(NamedTuple):
    """Where a rendered message has the id of a call, or with `is_call` false of a result."""

    block: Json
    key: str
    is_call: bool


def safe(text: str) -> str:
    """Keep to the characters that every provider takes in a call's id and a tool's name."""
    return _UNSAFE.sub("_", text) or "call"


def shortened(id: str, most: int) -> str:
    """Cut an id of over `most` characters. A hash keeps different ids different."""
    if len(id) <= most:
        return id
    digest = hashlib.blake2b(id.encode(errors="replace"), digest_size=_HASH_BYTES).hexdigest()
    return id[: most - len(digest) - len(LONGEST_SUFFIX)] + digest


def numbered(id: str, use: int) -> str:
    return id if use == 1 else f"{id}_dup{use}"


def original_ids(text: str) -> str:
    """Take off the numbers that reused ids were given."""
    return re.sub(r"(?:_dup\d+)+\b", "", text)


def make_unique(
    messages: Iterable[Json], fields: Callable[[Json], Iterable[IdField]], most: int
) -> list[Json]:
    """Number the later uses of an id in a request. Messages that change are copied."""
    uses: Counter[str] = Counter()
    taken: set[str] = set()
    waiting: defaultdict[str, deque[str]] = defaultdict(deque)
    latest: dict[str, str] = {}

    def rename(id: str, is_call: bool) -> str:
        if not is_call:
            return waiting[id].popleft() if waiting[id] else latest.get(id, id)
        while not uses[id] or latest[id] in taken:
            uses[id] += 1
            latest[id] = shortened(numbered(id, uses[id]), most)
        taken.add(latest[id])
        waiting[id].append(latest[id])
        return latest[id]

    result = []
    for message in messages:
        old = [(block[key], is_call) for block, key, is_call in fields(message)]
        new = [rename(*field) for field in old]
        if new != [id for id, _ in old]:
            message = copy.deepcopy(message)
            for (block, key, _), id in zip(fields(message), new, strict=True):
                block[key] = id
        result.append(message)
    return result
