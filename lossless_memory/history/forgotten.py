"""Know a forgotten message again: in another format, inside other text, or in another conversation.

All that is left of it is its tombstone: its id, its role, its time, a fingerprint of the whole, and
the length and fingerprint of each of its pieces. Earlier releases kept no pieces.
"""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import HostMessage
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.view import View
from lossless_memory.messages import content, formats, pieces
from lossless_memory.messages.formats.call_ids import original_ids
from lossless_memory.messages.formats.neutral import Attachment, Part, Text, Thinking
from lossless_memory.messages.redaction import redact
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import times

_SHORTEST_INSIDE = 4  # Characters. A shorter piece counts only as a whole part.
SHORTEST_UNIQUE_ID = 16  # Shorter ids, such as "m1", recur from one conversation to the next.
# What a format writes before a message, for want of a field for its speaker or its role.
_LABEL = re.compile(r"\S{1,64}:|\[\w+ message\]")


def remains(view: View, ref: MessageRef) -> Mapping[str, Any]:
    """Return what the tombstone of a forgotten message keeps."""
    tombstone = view.record(ref.seq)
    assert isinstance(tombstone, Tombstone)
    return tombstone.remains


class _Piece(NamedTuple):
    ref: MessageRef
    fingerprint: str


class Recognizer:
    """Finds the pieces of some stored messages in a host's messages, each piece once.

    The `shared` pieces are attachments that other messages have too. One of them names no message,
    and goes with one that was found beside it.
    """

    def __init__(
        self, matcher: Matcher, refs: Iterable[MessageRef], shared: Container[str] = ()
    ) -> None:
        self._matcher = matcher
        self._shared = shared
        self._replies: dict[int, list[_Piece]] = {}
        """The assistant's pieces, by their length."""
        self._others: dict[int, list[_Piece]] = {}
        self._without_pieces: list[tuple[MessageRef, str]] = []
        self._last_seq = 0
        self._at_hand: list[MessageRef] = []
        """Those found in this entry and the tool results before it, whose images may follow."""
        self._fingerprints: dict[MessageRef, set[str]] = {}
        for ref in sorted(refs):
            if ref.is_forgotten:
                kept = remains(matcher.view, ref)
            else:
                kept = matcher.load(ref)._tombstone_fields()
            if "pieces" not in kept:
                self._without_pieces.append((ref, kept["role"]))
            self._fingerprints[ref] = {fingerprint for _, fingerprint in kept.get("pieces", ())}
            by_length = self._pieces_of(kept["role"])
            for length, fingerprint in kept.get("pieces", ()):
                by_length.setdefault(length, []).append(_Piece(ref, fingerprint))

    def read(self, entry: HostMessage) -> list[Part | MessageRef]:
        """Return a message's parts, with the stored message in place of each piece of one."""
        for ref, role in self._without_pieces:
            if self._matcher.same(ref, entry):
                self._without_pieces.remove((ref, role))
                return [ref]
        if any(isinstance(part, Text) for part in entry.message.said):
            self._at_hand = []  # It is not the message in which a format sends results' images.
        items = self._read_parts(entry, entry.incoming.raw)
        if all_parts(items) and entry.signatures.redacted != entry.signatures.given:
            items = self._read_parts(entry, redact(entry.incoming.raw)[0])
        if entry.role != "tool":
            self._at_hand = []
        return items if all_parts(items) else _without_trimmings(items)

    def _pieces_of(self, role: str) -> dict[int, list[_Piece]]:
        return self._replies if role == "assistant" else self._others

    def _read_parts(self, entry: HostMessage, raw: content.Json) -> list[Part | MessageRef]:
        items: list[Part | MessageRef] = []
        for part in formats.read(raw).said:
            piece = pieces.piece(part)
            is_shared = isinstance(part, Attachment) and piece in self._shared
            ref = None if is_shared else self._take(entry, piece) or self._take_whole(entry, part)
            if ref is not None:
                items.append(ref)
            elif isinstance(part, Text):
                items += self._read_lines(entry, part)
            else:
                items.append(part)
        return [self._owner(item) if isinstance(item, Attachment) else item for item in items]

    def _read_lines(self, entry: HostMessage, part: Text) -> Iterator[Part | MessageRef]:
        """Cut out each run of whole lines that is a piece, as hosts join messages by line ends."""
        lines = part.text.split("\n")
        squeezed = [pieces.squeezed(line) for line in lines]
        starts = [0, *accumulate(map(len, squeezed))]
        line_at = {offset: number for number, offset in enumerate(starts)}
        text = "".join(squeezed)
        lengths = [n for n in self._pieces_of(entry.role) if n >= _SHORTEST_INSIDE]
        lengths.sort(reverse=True)
        misses: set[int] = set()  # Each try costs a fingerprint for each piece of that length.

        def piece_at(first: int) -> tuple[MessageRef, int] | None:
            """Return the message whose piece starts at this line, and the line after it."""
            start = starts[first]
            for length in lengths:
                if start + length not in line_at:
                    continue
                piece = text[start : start + length]
                ref = None if hash(piece) in misses else self._take(entry, piece)
                if ref is not None:
                    return ref, line_at[start + length]
                misses.add(hash(piece))
            if self._without_pieces:
                for stop in _likely_stops(squeezed, first):
                    ref = self._take_whole(entry, Text("\n".join(lines[first:stop])))
                    if ref is not None:
                        return ref, stop
            return None

        done = 0
        for first in range(len(lines)):
            found = piece_at(first) if first >= done and squeezed[first] else None
            if found is not None:
                yield Text("\n".join(lines[done:first]).strip())
                ref, done = found
                yield ref
        yield Text("\n".join(lines[done:]).strip()) if done else part

    def _owner(self, attachment: Attachment) -> MessageRef | Attachment:
        """Return the message just found that has this attachment, or else the attachment."""
        piece = pieces.piece(attachment)
        for ref in reversed(self._at_hand):
            if content.fingerprint(piece, salt=ref.id) in self._fingerprints[ref]:
                return ref
        return attachment

    def _take(self, entry: HostMessage, piece: str) -> MessageRef | None:
        """Use up the next stored piece that equals this one, and return its message."""
        candidates = self._pieces_of(entry.role).get(len(piece), [])
        ahead = bisect_left(candidates, self._last_seq, key=lambda each: each.ref.seq)
        for each in (*candidates[ahead:], *candidates[:ahead]):
            if each.fingerprint != content.fingerprint(piece, salt=each.ref.id):
                continue
            if self._may_be(entry, each.ref):
                candidates.remove(each)
                self._last_seq = each.ref.seq
                self._at_hand.append(each.ref)
                return each.ref
        return None

    def _take_whole(self, entry: HostMessage, part: Part) -> MessageRef | None:
        """Like `_take`, for a tombstone without pieces whose message was just this part."""
        if not self._without_pieces:
            return None
        said = original_ids(content.part_signature(part))
        for ref, role in self._without_pieces:
            if not self._matcher.same_content(ref, [f"{role}\n{said}"]):
                continue
            is_same_side = (role == "assistant") == (entry.role == "assistant")
            if is_same_side and self._may_be(entry, ref):
                self._without_pieces.remove((ref, role))
                return ref
        return None

    def _may_be(self, entry: HostMessage, ref: MessageRef) -> bool:
        """Rule out a message with another id or time."""
        sent_id = entry.incoming.external_id
        has_other_id = None not in (sent_id, ref.external_id) and sent_id != ref.external_id
        return not has_other_id and not self._matcher.has_other_time(ref, entry)


def _likely_stops(lines: list[str], first: int) -> list[int]:
    """Return where a message that starts at this line may end: with its paragraph, or the text."""
    if first > 1 and lines[first - 1]:  # It starts a paragraph, or follows a label.
        return []
    paragraph_end = next((n for n in range(first, len(lines)) if not lines[n]), len(lines))
    return sorted({paragraph_end, len(lines)}, reverse=True)


def all_parts(items: Iterable[Part | MessageRef]) -> bool:
    """Tell whether `Recognizer.read` found no stored message."""
    return all(isinstance(item, Part) for item in items)


def _without_trimmings(items: list[Part | MessageRef]) -> list[Part | MessageRef]:
    """Leave out what only came with a recognised message: blanks, reasoning and its label."""
    said = [item for item in items if not _is_blank_or_reasoning(item)]
    kept = []
    for item, following in zip(said, [*said[1:], None], strict=True):
        is_label = isinstance(item, Text) and _LABEL.fullmatch(item.text.strip())
        if not (is_label and isinstance(following, MessageRef)):
            kept.append(item)
    return kept


def _is_blank_or_reasoning(item: Part | MessageRef) -> bool:
    return isinstance(item, Thinking) or (isinstance(item, Text) and not item.text.strip())


def is_replay(matcher: Matcher, ref: MessageRef, entry: HostMessage) -> bool:
    """Tell whether a message is this forgotten one in any shape, and says nothing besides."""
    if ref.id in entry.excerpts or matcher.same_content(ref, entry.signatures):
        return True
    items = Recognizer(matcher, [ref]).read(entry)
    return bool(items) and all(item == ref for item in items)


def has_time_of(view: View, ref: MessageRef, incoming: Incoming) -> bool:
    return incoming.at is not None and times.to_micros(incoming.at) == view.at[ref.seq]


def is_forgotten_anywhere(matcher: Matcher, incoming: Incoming) -> bool:
    """Tell whether a message is a copy of one that was forgotten in any conversation of the scope.

    A copy has the same words, and the same long id or, in a file, the same time.
    """
    view = matcher.view
    if not view.erased:
        return False
    tombstones = view.attach(_Tombstones, lambda: _Tombstones(view))
    candidates = tombstones.by_id.get(incoming.external_id, [])
    if matcher.by_time and incoming.at is not None:
        candidates = candidates + tombstones.by_time.get(times.to_micros(incoming.at), [])
    if not candidates:
        return False
    entry = HostMessage.of(view, incoming)
    return any(is_replay(matcher, ref, entry) for ref in candidates)


class _Tombstones:
    """The forgotten messages of a scope, by their time and by ids long enough to be unique."""

    def __init__(self, view: View) -> None:
        self.by_id: dict[str | None, list[MessageRef]] = {}
        self.by_time: dict[int, list[MessageRef]] = {}
        for ref in view.project(ConversationIndex).forgotten:
            self.by_time.setdefault(view.at[ref.seq], []).append(ref)
            if len(ref.external_id or "") >= SHORTEST_UNIQUE_ID:
                self.by_id.setdefault(ref.external_id, []).append(ref)
