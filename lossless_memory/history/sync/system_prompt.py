"""A host may leave its system prompt out, or change it, without the rest being new."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from lossless_memory.history import forgotten
from lossless_memory.history.index import History, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import Entry, HostMessage, is_system
from lossless_memory.history.sync.alignment import walk
from lossless_memory.history.sync.branch import NewBranch
from lossless_memory.messages.formats.base import system_text
from lossless_memory.messages.turns import embedded_prompt


class Prompts(NamedTuple):
    """The system messages that lead the stored branch, and those that lead the history."""

    stored: list[MessageRef]
    sent: list[HostMessage]
    stands_alone: bool
    """Whether the history holds nothing but its prompt."""


def set_aside(
    matcher: Matcher, history: History, entries: list[Entry]
) -> tuple[Prompts, list[MessageRef], list[Entry]]:
    """Return both prompts, then the rest of the stored branch and the rest of the history."""
    branch = history.branch()
    stored_prompt = list(takewhile(lambda ref: ref.system, branch))
    stored = branch[len(stored_prompt) :]
    leading = [e for e in takewhile(is_system, entries) if isinstance(e, HostMessage)]
    length = _prompt_length(matcher, stored_prompt, stored, leading, entries)
    sent_prompt, sent = leading[:length], entries[length:]
    may_be_embedded = sent_prompt and stored and not stored_prompt
    if may_be_embedded and _is_embedded(matcher, sent_prompt, stored[0]):
        sent_prompt = []
    return Prompts(stored_prompt, sent_prompt, stands_alone=not sent), stored, sent


def start_branch(
    branch: NewBranch,
    prompts: Prompts,
    shared: Sequence[MessageRef],
    rest: Sequence[Entry],
    boundary: str | None,
) -> None:
    """Start the branch with the host's prompt, or with the stored one if the host sent no other.

    A prompt that was erased only along with its conversation, or for its age, is stored again
    once the host uses it for messages that are not forgotten: the model needs it.
    """
    matcher, history = branch.matcher, branch.additions.history
    elsewhere = {ref.id for ref in history.branch()[len(prompts.stored) :]}
    unchanged = len(prompts.sent) <= len(prompts.stored) and all(
        map(matcher.same, prompts.stored, prompts.sent)
    )
    if unchanged:
        candidates = prompts.stored
    else:  # The host may be back at an earlier prompt.
        candidates = [
            ref for ref in reversed(history.refs) if ref.system and ref.id not in elsewhere
        ]
    is_in_use = boundary != "import" and (
        prompts.stands_alone
        or any(not ref.is_forgotten for ref in shared)
        or any(isinstance(entry, HostMessage) for entry in rest)
    )
    for entry in prompts.sent:
        alike = (ref for ref in candidates if ref not in branch and matcher.same(ref, entry))
        ref = branch.named_by(entry) or next(alike, None)
        was_swept = ref is not None and _was_swept(branch, ref)
        if ref is None or (was_swept and is_in_use):
            branch.add(entry)
            continue
        branch.keep([ref])
        branch.additions.replays += ref.is_forgotten
        if was_swept:  # The next new message brings it back, which takes more than appending.
            branch.can_append_next = False
    rewound_into_prompt = boundary == "rewind" and prompts.stands_alone
    if unchanged and not rewound_into_prompt:
        branch.keep(prompts.stored[len(prompts.sent) :])


def _prompt_length(
    matcher: Matcher,
    stored_prompt: Sequence[MessageRef],
    stored: Sequence[MessageRef],
    leading: Sequence[HostMessage],
    entries: Sequence[Entry],
) -> int:
    """Return how many of the system messages that lead a history are its prompt.

    One from the middle of the conversation can come to lead: when a window opens with it, or when
    all before it was forgotten.
    """
    unchanged = len(list(takewhile(bool, map(matcher.same, stored_prompt, leading))))
    if unchanged == len(leading):
        return unchanged
    as_prompt = len(leading) + walk(matcher, stored, entries[len(leading) :]).sent
    first_live = next((n for n, ref in enumerate(stored) if not ref.is_forgotten), 0)
    for length in range(unchanged, len(leading)):
        for start, ref in enumerate(stored):
            if not (ref.system and matcher.same(ref, leading[length])):
                continue
            in_place = length + walk(matcher, stored, entries[length:], start=start).sent
            if in_place > as_prompt or (in_place == as_prompt and start <= first_live):
                return length
    return len(leading)


def _was_swept(branch: NewBranch, ref: MessageRef) -> bool:
    """Tell whether a system message was forgotten without having been named."""
    if not ref.is_forgotten:
        return False
    kept = forgotten.remains(branch.matcher.view, ref)
    if "swept" in kept:
        return bool(kept["swept"])
    # An earlier release did not say. A sweep took the first turn too.
    turns = (each for each in branch.additions.history.refs if not each.system)
    return next(turns, ref).is_forgotten


def _is_embedded(matcher: Matcher, prompt: Sequence[HostMessage], first: MessageRef) -> bool:
    """Tell whether a prompt is the one that the first message holds, set apart by a context."""
    held = [] if first.is_forgotten else embedded_prompt(matcher.load(first))
    sent = (entry.message for entry in prompt)
    return bool(held) and system_text(held).split() == system_text(sent).split()
