"""Find the forgotten messages in the part of a history that no longer matches the branch."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from lossless_memory.history.append import Additions
from lossless_memory.history.forgotten import Recognizer
from lossless_memory.history.index import MessageRef, is_request
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import Entry, HostMessage, ReturnedSummary, split
from lossless_memory.history.sync.alignment import Match
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import Text

_NEARBY = 16  # Messages.
_LONGEST_STOCK_REPLY = 12  # Characters.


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
    forgotten = [ref for ref in just_matched if ref.fingerprint and ref.system]
    forgotten += [ref for ref in unmatched if ref.fingerprint]
    forgotten += _forgotten_on_other_branches(additions, anywhere=match.stored < len(stored))
    # The turns around a forgotten message can no longer be rendered, so they go by pieces too.
    # So does a call that was just matched, as it may come back as several entries.
    last_call = [ref for ref in just_matched[-1:] if _is_call(matcher, ref)]
    near = _near_forgotten(matcher, [*just_matched, *unmatched])
    neighbours = [ref for ref in (*last_call, *unmatched) if ref in near]
    if not forgotten and not neighbours:
        return sent

    # 2. Put refs in their place. A forgotten system message needs none: it stays where it is.
    recognizer = Recognizer(matcher, [*forgotten, *neighbours])
    rest = _with_refs(recognizer, matcher, sent[match.sent :], unmatched)
    placed = {*last_call, *(ref for ref in stored if ref.fingerprint and ref.system)}
    marked = [*sent[: match.sent], *_in_stored_order(rest, stored, placed)]

    # 3. After a whole conversation was forgotten, a new one may say a line of it again.
    starts_afresh = not match.sent and all(ref.fingerprint for ref in stored)
    if starts_afresh and not _is_old_history(marked, stored):
        return sent
    return marked


def _with_refs(
    recognizer: Recognizer,
    matcher: Matcher,
    entries: Sequence[Entry],
    unmatched: Sequence[MessageRef],
) -> list[Entry]:
    """Return the entries with a ref in place of each stored message that is recognised in them."""
    unchanged = {matcher.content_hash(ref) for ref in unmatched if ref.fingerprint is None}
    found: list[Entry] = []
    follows_new_words = False
    for entry in entries:
        if not isinstance(entry, HostMessage) or _is_known(entry, unchanged):
            found.append(entry)
            follows_new_words = False
        elif follows_new_words and _is_stock_reply(entry):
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
    return ref.fingerprint is None and bool(formats.read(matcher.load(ref).raw).calls)


def _is_known(entry: HostMessage, unchanged: set[int]) -> bool:
    """Tell whether an entry's id, or for a text a hash in `unchanged`, already says what it is."""
    if entry.stored_as:
        return True
    message = formats.read(entry.incoming.raw)
    if message.calls or message.results:
        return False
    return not unchanged.isdisjoint(map(hash, entry.signatures))


def _is_stock_reply(entry: HostMessage) -> bool:
    """Tell whether an entry is a reply such as "Done.", which a model may say at any time."""
    said = entry.signatures.given.removeprefix(entry.role).strip()
    is_short = len(said) <= _LONGEST_STOCK_REPLY
    return entry.role == "assistant" and is_short and not any(map(str.isdigit, said))


def _recognized(recognizer: Recognizer, matcher: Matcher, entry: HostMessage) -> list[Entry]:
    """Return the stored messages that an entry holds, and what it says besides."""
    items = recognizer.read(entry)
    refs = [item for item in items if isinstance(item, MessageRef)]
    if not any(ref.fingerprint for ref in refs):
        is_all_stored = bool(refs) and len(refs) == len(items)
        if not is_all_stored or (len(refs) == 1 and _is_plain(matcher.load(refs[0]))):
            return [entry]  # The host has edited it, if only its whitespace.
    return split(matcher.view, entry.incoming, items)


def _is_plain(message: Message) -> bool:
    """Tell whether a message is a text that every format shows as it is."""
    read = formats.read(message.raw)
    is_text = all(isinstance(part, Text) for part in read.parts)
    return is_text and read.role in ("user", "assistant") and not read.name


def _forgotten_on_other_branches(additions: Additions, *, anywhere: bool) -> list[MessageRef]:
    """Return all of them, or else only those that would continue the active branch."""
    history = additions.history
    if len(history.active) == len(history.refs):
        return []
    active = set(history.active)
    others = (ref for n, ref in enumerate(history.refs) if ref.fingerprint and n not in active)
    return [ref for ref in others if anywhere or ref.parent == history.tip]


def _near_forgotten(matcher: Matcher, refs: Sequence[MessageRef]) -> set[MessageRef]:
    """Return the messages between two requests of the user, wherever one of them is forgotten."""
    near: set[MessageRef] = set()
    if not any(ref.fingerprint for ref in refs):
        return near

    def is_live_request(ref: MessageRef) -> bool:
        return ref.fingerprint is None and is_request(matcher.load(ref))

    for _, group in groupby(refs, is_live_request):
        run = list(group)
        if any(ref.fingerprint for ref in run):
            near.update(ref for ref in run if ref.fingerprint is None)
    return near


def _is_old_history(marked: Sequence[Entry], stored: Sequence[MessageRef]) -> bool:
    """Tell a replay of a forgotten conversation from a new one that repeats a line of it.

    A replay has our summary, two forgotten messages in a row, or one in its old place or last.
    """
    if any(isinstance(entry, ReturnedSummary) for entry in marked):
        return True
    if marked[-1:] == stored[-1:]:
        return True
    if any(entry == ref for entry, ref in zip(marked, stored, strict=False)):
        return True
    return any(
        isinstance(first, MessageRef) and isinstance(second, MessageRef)
        for first, second in pairwise(marked)
    )
