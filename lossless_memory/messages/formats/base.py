"""What a format must do, and the rules that all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import attrs

from lossless_memory.messages.formats import call_ids, media
from lossless_memory.messages.formats.cost import FRAMING_TOKENS, part_cost
from lossless_memory.messages.formats.neutral import (
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
    joined_text,
    part_text,
    runs_on,
)
from lossless_memory.messages.formats.text import well_formed
from lossless_memory.protocols import CountTokens

OPENER = "(The conversation begins.)"

_NEVER_SENT = (
    # Old cache marks would add up past a provider's limit.
    *("cache_control", "prompt_cache_breakpoint"),
    # What SDKs add while they stream or parse a reply.
    *("index", "partial_json", "parsed", "parsed_arguments", "parsed_output"),
)


class MessageFormat(ABC):
    """Reads one provider's messages, and renders any message for that provider."""

    name: str
    sdk_module: str | None = None
    """The module that defines the objects for `dump`, if `model_dump` will not do for them."""
    opener: str | None = None
    """What to say for the user when the assistant spoke first, if the provider refuses that."""
    binds_thinking = False
    """Whether requests can hold `Thinking` that is `bound`."""
    verbatim = False
    """Whether `render` takes turns as they were stored: not paired, and not joined to our text."""
    longest_id = 40
    id_suffix = call_ids.LONGEST_SUFFIX
    """The most that `request` may add to a call's id."""
    media_in_results = False
    """Whether any tool's result may hold images. If not, they follow as the user's."""

    # Reading

    @abstractmethod
    def matches(self, raw: Json) -> bool: ...

    @abstractmethod
    def check(self, raw: Json, where: str) -> None:
        """Raise `InvalidInput` unless `read` can take the message. `where` names it."""

    @abstractmethod
    def read(self, raw: Json) -> NeutralMessage: ...

    def dump(self, message: Any, where: str) -> object:
        """Return a message in JSON's types, as far as `validation.json_value` cannot."""
        return message

    def external_id(self, raw: Json) -> object:
        """Return the id that tells this message from all others, if it has one."""
        return raw.get("id")

    def text(self, raw: Json) -> str:
        parts = _with_pieces_joined(self.read(raw).said, lambda _: True)
        return "\n".join(filter(None, map(part_text, parts)))

    def with_parts(self, raw: Json, parts: Sequence[Part]) -> Json:
        """Return the message with only these parts: some of its own, and pieces of its texts."""
        body = raw["content"]
        calls = () if any(isinstance(part, Call) for part in parts) else ("tool_calls",)
        kept = {key: value for key, value in raw.items() if key not in calls}
        if isinstance(body, str):
            return kept | {"content": "".join(p.text for p in parts if isinstance(p, Text))}
        blocks = [
            part.block if part.block in body else {"type": "text", "text": joined_text([part])}
            for part in parts
            if part.block in body or isinstance(part, Text)
        ]
        return kept | {"content": blocks}

    # Rendering

    def render(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        """Return one turn, as `pair` has ordered it, as request messages."""
        ids: dict[str, str] = {}
        adapted = []
        for message in self._with_media_moved(turn):
            ids |= {c.id: self.call_id(c.id, c.format == self.name) for c in message.calls}
            parts = self._adapt(message.parts, ids, message.role in ("user", "tool"))
            if parts:
                same = parts == message.parts and not message.results
                adapted.append(message if same else attrs.evolve(message, parts=parts))
        return self.write(adapted)

    @abstractmethod
    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        """Render a turn that holds only text, calls, results, and this format's own parts.

        It may also hold the attachments that `takes` accepts.
        """

    def takes(self, attachment: Attachment) -> bool:
        """Tell whether the user can send this attachment, which came in another format."""
        return media.is_common(attachment)

    def call_id(self, id: str, own: bool) -> str:
        """Return an id that the provider accepts. One in its `own` format is known to be fine."""
        return id if own else call_ids.shortened(call_ids.safe(id), self.longest_id)

    def id_fields(self, message: Json) -> Iterable[call_ids.IdField]:
        """Return the ids in a rendered message that must be unique in a request."""
        return ()

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[str | None, list[Any]]:
        """Return a context's `system` and `messages`, given its prompt and its rendered turns."""
        return None, [*self.render(system), *self.with_unique_ids(messages)]

    def with_unique_ids(self, messages: Iterable[Json]) -> list[Json]:
        return call_ids.make_unique(messages, self.id_fields, self.longest_id)

    # Counting

    def system_cost(self, system: Sequence[NeutralMessage], count: CountTokens) -> int:
        return self.cost(self.render(system), count)

    def cost(self, rendered: Iterable[Json], count: CountTokens) -> int:
        """Return the tokens that rendered messages take, erring high."""
        return sum(
            FRAMING_TOKENS
            + (count(message.name) + 1 if message.name else 0)
            + sum(self.part_cost(part, count) for part in message.parts)
            for message in map(self.read, rendered)
        )

    def part_cost(self, part: Part, count: CountTokens) -> int:
        return part_cost(part, count, self.id_suffix)

    def own_fields(self, part: Part) -> Json:
        """Return the fields of a part's block that go back, which only its own format gets."""
        return sendable(part.block) if part.format == self.name else {}

    def _adapt(self, parts: Iterable[Part], ids: dict[str, str], media: bool) -> tuple[Part, ...]:
        whole = _with_pieces_joined(parts, self._loses_its_fields)
        return tuple(filter(None, (self._adapt_part(part, ids, media) for part in whole)))

    def _loses_its_fields(self, text: Part) -> bool:
        return text.format not in ("", self.name) and not text.block.get("citations")

    def _adapt_part(self, part: Part, ids: dict[str, str], with_media: bool) -> Part | None:
        """Return a part as `write` can take it. `ids` has the new id of each call."""
        own = part.format == self.name
        match part:
            case Text(text):
                return part if text.isascii() else attrs.evolve(part, text=well_formed(text))
            case Call(id, name, arguments):
                name = name if own else call_ids.safe(name)
                return attrs.evolve(
                    part, id=ids.get(id, id), name=name, arguments=well_formed(arguments)
                )
            case Result(id, inner, name) if own or not part.late:
                name = name if own else call_ids.safe(name)
                return attrs.evolve(
                    part, call_id=ids.get(id, id), parts=self._adapt(inner, ids, True), name=name
                )
            case Thinking() | Opaque() | Attachment() if own:
                return part
            case Thinking():
                return None
            case Attachment() if with_media and self._can_send(part):
                return part
        text = well_formed(_as_words(part))
        return Text(text) if text.strip() else None

    def _can_send(self, attachment: Attachment) -> bool:
        return attachment.format == self.name or bool(attachment.url and self.takes(attachment))

    def _with_media_moved(self, turn: Sequence[NeutralMessage]) -> Iterator[NeutralMessage]:
        """Put the attachments that a result cannot hold into a user's message after it."""
        if self.media_in_results:
            yield from turn
            return
        for message in turn:
            moved: list[Part] = []
            parts = list(message.parts)
            for n, result in enumerate(parts):
                if isinstance(result, Result) and result.format != self.name:
                    shown = [
                        p for p in result.parts if isinstance(p, Attachment) and self._can_send(p)
                    ]
                    inner = (Text(part_text(p)) if p in shown else p for p in result.parts)
                    parts[n] = attrs.evolve(result, parts=tuple(inner))
                    moved += shown
            yield attrs.evolve(message, parts=tuple(parts)) if moved else message
            if moved:
                yield NeutralMessage("user", tuple(moved), plain=False)


def _with_pieces_joined(parts: Iterable[Part], may_join: Callable[[Part], bool]) -> list[Part]:
    """Make one text of each run of pieces."""
    runs: list[list[Part]] = []
    for part in parts:
        if runs and runs_on(runs[-1][-1], part) and may_join(runs[-1][-1]) and may_join(part):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [run[0] if len(run) == 1 else Text(joined_text(run), runs_on=True) for run in runs]


def _as_words(part: Part) -> str:
    """Return what stands in for a part that cannot be sent. For a text file, that is its text."""
    if isinstance(part, Attachment):
        return media.inline_text(part) or part_text(part)
    return part_text(part)


def sendable(block: Json) -> Json:
    return {k: v for k, v in block.items() if v is not None and k not in _NEVER_SENT}


def label(message: NeutralMessage) -> list[Text]:
    """Say in words what a format has no field for: a speaker's name, or another role."""
    if message.role not in ("user", "assistant", "tool"):
        return [Text(f"[{message.role} message]")]
    if message.name and message.role == "user":
        return [Text(well_formed(f"{message.name}:"))]
    return []


def system_text(system: Iterable[NeutralMessage]) -> str:
    """Return the leading system messages as one prompt."""
    return well_formed(joined_text((p for message in system for p in message.parts), "\n\n"))


def by_block(
    parts: Iterable[Part], format: str, read: Callable[[Json], Sequence[Part]]
) -> Iterator[Json | Part]:
    """Yield each block of `format` whose parts are all here unchanged, and any other part."""
    for _, group in groupby(parts, key=lambda part: id(part.block)):
        run = list(group)
        if run[0].format == format and run == list(read(run[0].block)):
            yield run[0].block
        else:
            yield from run
