"""A message in no provider's shape. Every format reads into it and renders from it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import attrs

from lossless_memory.messages.formats.text import well_formed, without_base64

Json: TypeAlias = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")
UNKNOWN = "unknown"
"""The `format` of a part whose shape no format knows."""

_WORDLESS_KEYS = ("type", "media_type", "cache_control", "encrypted_content")


@attrs.frozen
class Part:
    """A piece of a message.

    `block` is the dict that it was read from, and `format` names the only format that may be
    sent that dict's other fields.
    """

    block: Json = attrs.field(factory=dict, kw_only=True)
    format: str = attrs.field(default="", kw_only=True)


@attrs.frozen
class Text(Part):
    """One that `runs_on` continues the text before it with no break, maybe in mid-word."""

    text: str
    runs_on: bool = attrs.field(default=False, kw_only=True, eq=False)


@attrs.frozen
class Instruction(Text):
    """A system prompt that is inside a message of the user's."""


@attrs.frozen
class Thinking(Part):
    """Reasoning. It goes back to its own format as it came, or not at all.

    If it is `bound`, the provider takes it only behind the very messages that it was made after.
    It is `orphaned` if the call that it led to is left out, for want of a result.
    """

    text: str
    bound: bool = False
    orphaned: bool = False


@attrs.frozen
class Attachment(Part):
    """An image, a sound, a video or a file. Its `url`, if others can use it, may be a data URL."""

    kind: str
    url: str | None = None


@attrs.frozen
class Opaque(Part):
    """A block that only its provider understands. Other formats get its `text`.

    The call of a tool that the provider runs `opens` an id, which its result `closes`.
    """

    text: str
    opens: str | None = None
    closes: str | None = None


@attrs.frozen
class Call(Part):
    id: str
    name: str
    arguments: str


@attrs.frozen
class Result(Part):
    """A tool's output. After one that is `running`, more may come for the same call.

    One that is `late` need not follow its call directly.
    """

    call_id: str
    parts: tuple[Part, ...]
    name: str = attrs.field(default="", eq=False)
    failed: bool = False
    running: bool = False
    late: bool = False


@attrs.frozen
class NeutralMessage:
    """`plain` says that its content was one string, and `raw` is what it was read from.

    A `fragment` continues the assistant's message before it, if there is one.
    """

    role: str
    parts: tuple[Part, ...]
    name: str | None = None
    plain: bool = True
    raw: Json = attrs.field(factory=dict, kw_only=True)
    format: str = attrs.field(default="", kw_only=True)
    fragment: bool = attrs.field(default=False, kw_only=True)

    @property
    def said(self) -> tuple[Part, ...]:
        """The parts, less a system prompt that only travels with them."""
        return tuple(p for p in self.parts if not isinstance(p, Instruction)) or self.parts

    @property
    def unknown(self) -> list[Part]:
        """The parts that no format knows, also inside results."""
        inner = (part for result in self.results for part in result.parts)
        return [part for part in (*self.parts, *inner) if part.format == UNKNOWN]

    @property
    def calls(self) -> list[Call]:
        found = self.parts if self.role == "assistant" else ()
        return [part for part in found if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        found = self.parts if self.role != "assistant" else ()
        return [part for part in found if isinstance(part, Result)]


def part_text(part: Part) -> str:
    """Return one part's words, with binary data left out."""
    match part:
        case Text(text) | Thinking(text) | Opaque(text):
            return without_base64(text)
        case Call(_, name, arguments):
            return f"{name}({without_base64(arguments)})"
        case Result(_, inner):
            return "\n".join(filter(None, map(part_text, inner)))
    assert isinstance(part, Attachment)
    return f"[{part.kind}]"


def joined_text(parts: Iterable[Part], separator: str = "\n") -> str:
    """Return the parts' words, with the separator wherever one does not run on."""
    pieces: list[str] = []
    previous = None
    for part in parts:
        if previous and not runs_on(previous, part):
            pieces.append(separator)
        pieces.append(part.text if isinstance(part, Text) else part_text(part))
        previous = part
    return "".join(pieces)


def runs_on(previous: Part, part: Part) -> bool:
    """Tell whether two neighbours are pieces of one text."""
    if not isinstance(previous, Text) or not isinstance(part, Text):
        return False
    return previous.runs_on and part.runs_on


def as_one_text(parts: Iterable[Part]) -> list[Part]:
    """Mark the texts of a reply that its provider cut into pieces, to stream or to cite them."""
    return [attrs.evolve(p, runs_on=True) if isinstance(p, Text) else p for p in parts]


def without_blanks(parts: Iterable[Part]) -> list[Part]:
    """Leave out blank texts, which providers refuse. One between two words joins the second."""
    kept: list[Part] = []
    space = ""
    for part in parts:
        continues = bool(kept) and runs_on(kept[-1], part)
        if isinstance(part, Text) and not part.text.strip():
            space += part.text if continues else ""
            continue
        if space and continues and isinstance(part, Text):
            part = attrs.evolve(part, text=space + part.text)
        kept.append(part)
        space = ""
    return kept


def words(value: object) -> str:
    """Return the strings in a block, less its types and ids."""
    return "\n".join(_strings(value))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _WORDLESS_KEYS and not key.endswith("id"):
                yield from _strings(item)


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def type_name(block: Json) -> str:
    return block["type"] if isinstance(block.get("type"), str) else ""


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def arguments_object(call: Call) -> Json:
    """Return a call's arguments as an object, even where the model wrote something else."""
    try:
        parsed = json.loads(call.arguments or "{}", parse_constant=str)
        if "\\ud" in call.arguments.lower():  # An escape can stand for a lone surrogate too.
            parsed = json.loads(well_formed(json.dumps(parsed, ensure_ascii=False)))
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": call.arguments}
