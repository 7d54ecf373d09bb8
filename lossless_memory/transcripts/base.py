"""What a reader of transcripts is, and what it returns."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import attrs

from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming
from lossless_memory.transcripts.json_values import Located


@attrs.frozen(eq=False, repr=False)
class Node:
    """A message that has an id, and the one that it followed."""

    message: Incoming
    parent: "Node | None"


@attrs.frozen
class Transcript:
    """An active `history`, and the whole `tree` if it branches. Parts of one share a `key`."""

    history: Sequence[Incoming]
    tree: Sequence[Node] = ()
    conversation: str = ""
    key: object = attrs.field(factory=object, eq=False)


class Reader(Protocol):
    """A module that reads one format. `matches` is given an entry's fields, in lower case."""

    def matches(self, fields: Json) -> bool: ...
    def read(self, entry: Located) -> Iterator[Transcript]: ...
