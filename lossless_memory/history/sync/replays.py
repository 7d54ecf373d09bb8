"""Find the forgotten messages in the part of a history that no longer matches the branch."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from lossless_memory.history.append import Additions
from lossless_memory.history.forgotten import Recognizer, all_parts
from lossless_memory.history.index import MessageRef, is_request
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import (
    Entry,
    HostMessage,
    is_host_request,
    is_reply,
    split,
)
from lossless_memory.history.sync import said_anew
from lossless_memory.history.sync.alignment import Match
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import formats, pieces
from lossless_memory.messages.formats.neutral import Attachment, Result, Text

_NEARBY = 16  # Messages.


def mark_forgotten(
    additions: Additions, stored: Sequence[MessageRef], sent: list[Entry], match: Match
) -> list[Entry]:
    """Return the history with each forgotten message after the `match` replaced by its ref.

    Only one that the history has yet to account for can be meant. So the words of a forgotten
    message at the end of a history that agrees up to there are being said anew.
    """
    if match.sent == len(sent) or not additions.view.erased:
        return sent
    matcher = additions.matcher
    just_matched = stored[max(match.last_sent - _NEARBY, 0) : match.last_sent]
    unmatched = stored[match.last_sent :]

    # 1. What to look for. A context may have moved a system message behind what followed it.
    forgotten = [ref for ref in just_matched if ref.is_forgotten and ref.system]
    forgotten += [ref for ref in unmatched if ref.is_forgotten]
    has_left_branch = match.stored < len(stored)
    forgotten += _forgotten_on_other_branches(additions, sent[match.sent :], has_left_branch)
    # The turns around a forgotten message can no longer be rendered, so they go by pieces too.
    near = _live_neighbours(matcher, [*just_matched, *unmatched])
    neighbours = [ref for ref in unmatched if ref in near]
    if not forgotten and not neighbours:
        return sent

    # 2. Put refs in their place. A forgotten system message needs none: it stays where it is.
    recognizer = Recognizer(matcher, [*forgotten, *neighbours], _attachments(matcher, unmatched))
    rest = _with_refs(recognizer, matcher, sent[match.sent :], unmatched)
    placed = {ref for ref in stored if ref.is_forgotten and ref.system}
    marked = [*sent[: match.sent], *_in_stored_order(rest, stored, placed)]

    # 3. The user may say forgotten words anew: in a new conversation, or to a new reply.
    return said_anew.restore(matcher, stored, sent, marked, match)


def spans_turns(entries: Sequence[Entry]) -> bool:
    """Tell whether these are more than one request and one answer, which is what a turn adds."""
    return len(list(groupby(entries, is_host_request))) > 2


def _with_refs(
    recognizer: Recognizer,
    matcher: Matcher,
    entries: Sequence[Entry],
    unmatched: Sequence[MessageRef],
) -> list[Entry]:
    """Return the entries with a ref in place of each stored message that is recognised in them."""
    unchanged = {matcher.content_hash(ref) for ref in unmatched if not ref.is_forgotten}
    found: list[Entry] = []
    follows_new_words = False
    for entry in entries:
        if not isinstance(entry, HostMessage) or _is_known(entry, unchanged):
            found.append(entry)
            follows_new_words = False
        elif follows_new_words and is_reply(entry) and said_anew.is_stock_phrase(entry):
            found.append(entry)
        else:
            found += _recognized(recognizer, matcher, entry)
            follows_new_words = isinstance(found[-1], HostMessage)
    return found


def _in_stored_order(
    entries: Sequence[Entry], stored: Sequence[MessageRef], placed: set[MessageRef]
) -> Iterator[Entry]:
    """Yield each recognised message once, unless it is `placed`, and each run of them in order.

    A format may split a message, or gather the calls of a turn before its results.
    """
    positions = {ref: n for n, ref in enumerate(stored)}
    for _, group in groupby(entries, lambda entry: isinstance(entry, MessageRef)):
        run = list(group)
        refs = dict.fromkeys(e for e in run if isinstance(e, MessageRef) and e not in placed)
        placed.update(refs)
        if all(ref in positions for ref in refs):
            yield from sorted(refs, key=positions.__getitem__)
        else:
            yield from refs
        yield from (entry for entry in run if not isinstance(entry, MessageRef))


def _is_call(matcher: Matcher, ref: MessageRef) -> bool:
    return not ref.is_forgotten and bool(formats.read(matcher.load(ref).raw).calls)


def _attachments(matcher: Matcher, refs: Sequence[MessageRef]) -> set[str]:
    """Return the pieces of the images and files in those messages that are not forgotten."""
    live = (formats.read(matcher.load(ref).raw) for ref in refs if not ref.is_forgotten)
    parts = [part for message in live for part in message.parts]
    parts += [each for part in parts if isinstance(part, Result) for each in part.parts]
    return {pieces.piece(part) for part in parts if isinstance(part, Attachment)}


def _is_known(entry: HostMessage, unchanged: set[int]) -> bool:
    """Tell whether an entry's id, or for a text a hash in `unchanged`, already says what it is."""
    if entry.stored_as:
        return True
    message = entry.message
    if message.calls or message.results:
        return False
    return not unchanged.isdisjoint(map(hash, entry.signatures))


def _recognized(recognizer: Recognizer, matcher: Matcher, entry: HostMessage) -> list[Entry]:
    """Return the stored messages that an entry holds, and what it says besides."""
    items = recognizer.read(entry)
    refs = [item for item in items if isinstance(item, MessageRef)]
    if not any(ref.is_forgotten for ref in refs):
        is_all_stored = bool(refs) and len(refs) == len(items)
        if not is_all_stored or (len(refs) == 1 and _is_plain(matcher.load(refs[0]))):
            return [entry]  # The host has edited it, if only its whitespace.
    return split(matcher.view, entry.incoming, items)


def _is_plain(message: Message) -> bool:
    """Tell whether a message is a text that every format shows as it is."""
    read = formats.read(message.raw)
    is_text = all(isinstance(part, Text) for part in read.parts)
    return is_text and read.role in ("user", "assistant") and not read.name


def _forgotten_on_other_branches(
    additions: Additions, rest: Sequence[Entry], has_left_branch: bool
) -> list[MessageRef]:
    """Return those that `rest` may hold. A history that only goes on mostly says new things."""
    history = additions.history
    if len(history.active) == len(history.refs):
        return []
    active = set(history.active)
    others = [ref for n, ref in enumerate(history.refs) if ref.is_forgotten and n not in active]
    if has_left_branch or _holds_old_turns(additions.matcher, others, rest):
        return others
    return [ref for ref in others if ref.parent == history.tip]


def _holds_old_turns(
    matcher: Matcher, forgotten: Sequence[MessageRef], entries: Sequence[Entry]
) -> bool:
    """Tell whether more than a turn's worth of the entries are forgotten messages."""
    if not forgotten or not spans_turns(entries):
        return False
    recognizer = Recognizer(matcher, forgotten)
    old = []
    for entry in entries:
        if isinstance(entry, HostMessage) and not all_parts(recognizer.read(entry)):
            old.append(entry)
    return spans_turns(old)


def _live_neighbours(matcher: Matcher, refs: Sequence[MessageRef]) -> set[MessageRef]:
    """Return the live messages that are to be known by their pieces, if any of these is forgotten.

    They are those between two requests of the user with a forgotten message, or with a call: equal
    calls without ids are told apart only by their order.
    """
    near: set[MessageRef] = set()
    if not any(ref.is_forgotten for ref in refs):
        return near

    def is_live_request(ref: MessageRef) -> bool:
        return not ref.is_forgotten and is_request(matcher.load(ref))

    for _, group in groupby(refs, is_live_request):
        run = list(group)
        if any(ref.is_forgotten or _is_call(matcher, ref) for ref in run):
            near.update(ref for ref in run if not ref.is_forgotten)
    return near
