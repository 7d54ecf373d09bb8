"""Work out what a host's history adds to a conversation, and which branch it follows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Literal, TypeAlias

from lossless_memory.history.append import Additions
from lossless_memory.history.index import MessageRef, to_spans
from lossless_memory.history.sync import alignment
from lossless_memory.history.sync.alignment import Agreement
from lossless_memory.history.sync.reuse import Reusable
from lossless_memory.history.sync.strip_injected import (
    HistoryEntry,
    HostMessage,
    ReturnedSummary,
    strip_injected,
)
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.messages import formats
from lossless_memory.messages.formats.base import system_text
from lossless_memory.messages.turns import embedded_prompt
from lossless_memory.messages.validate import SYSTEM_ROLES, Incoming

Boundary: TypeAlias = Literal["rewind", "compression", "import"] | None
"""Why a history may lack stored messages. An import keeps them, and expects them back."""


class Sync:
    """Plans the commit that brings one conversation in line with a host's history."""

    def __init__(self, additions: Additions) -> None:
        stored = additions.history
        self._additions = additions
        self._matcher = additions.matcher
        self._branch = [stored.refs[index] for index in stored.active]
        self._dropped = {stored.refs[index].id for index in stored.dropped}

    def follow(self, history: Sequence[Incoming], boundary: Boundary) -> bool:
        """Make `history` the active branch, adding only the messages that are new.

        Returns whether the history is sure to end where the branch now does.
        """
        for incoming in history:
            self._additions.known(incoming)  # Refuses other content under a known id.
        view = self._additions.view
        entries = [entry for incoming in history for entry in strip_injected(view, incoming)]
        system = list(takewhile(lambda ref: ref.system, self._branch))
        prompt = list(takewhile(_is_system, entries))
        old, entries = self._branch[len(system) :], entries[len(prompt) :]
        if prompt and not system and old and self._is_embedded(prompt, old[0]):
            prompt = []
        self._follow_system_prompt(system, prompt, emptied=boundary == "rewind" and not entries)
        agreed = self._agree(old, entries, boundary)
        self._branch += old[: agreed.refs]
        missing, rest = old[agreed.refs :], entries[agreed.entries :]
        if boundary in ("compression", "import") or _summarizes(rest, missing):
            self._keep_dropped(missing, rest, mark_dropped=boundary == "compression")
            return False
        if rest:
            self._fork(missing, rest)
        elif boundary != "rewind":
            self._branch += missing
            return not missing
        return True

    def positions(self) -> tuple[list[int], set[int]]:
        """Return the new `active` and `dropped` of the conversation's `History`."""
        index = {ref.id: n for n, ref in enumerate(self._refs())}
        active = [index[ref.id] for ref in self._branch]
        return active, {index[id] for id in self._dropped}.intersection(active)

    def records(self) -> list[Message | Branch]:
        """Return the new messages, and a `Branch` unless appending them says it all."""
        additions, stored = self._additions, self._additions.history
        records: list[Message | Branch] = [*additions.messages.values()]
        active, dropped = self.positions()
        appended = [*stored.active, *range(len(stored.refs), len(self._refs()))]
        if (active, dropped) == (appended, stored.dropped):
            return records
        branch = Branch(
            conversation=additions.conversation,
            at=additions.now,
            active=to_spans(active),
            dropped=to_spans(sorted(dropped)),
        )
        return [*records, branch]

    def _refs(self) -> list[MessageRef]:
        return [*self._additions.history.refs, *self._additions.refs]

    def _is_embedded(self, prompt: list[HistoryEntry], first: MessageRef) -> bool:
        """Tell whether a prompt is the one that the first message holds, set apart by a context."""
        held = [] if first.fingerprint else embedded_prompt(self._matcher.load(first))
        sent = (formats.read(e.incoming.raw) for e in prompt if isinstance(e, HostMessage))
        return bool(held) and system_text(held).split() == system_text(sent).split()

    def _follow_system_prompt(
        self, system: list[MessageRef], prompt: list[HistoryEntry], *, emptied: bool
    ) -> None:
        """A host may leave its system prompt out, or change it, without the rest being new."""
        if len(prompt) <= len(system) and all(map(self._matcher.same, system, prompt)):
            self._branch = system[: len(prompt)] if emptied else system
        else:
            self._branch = []
            self._extend(prompt, [ref for ref in self._refs() if ref.system])

    def _agree(
        self, old: list[MessageRef], entries: list[HistoryEntry], boundary: Boundary
    ) -> Agreement:
        """Read the history as compressed, as whole or as a window: whichever explains most."""
        best = alignment.agree(self._matcher, old, entries, self._dropped)
        if best.entries < len(entries) and self._dropped:
            whole = alignment.agree(self._matcher, old, entries)
            if boundary == "compression" and whole.entries > best.entries:  # It has these again.
                self._dropped -= {ref.id for ref in old[: whole.refs]}
            best = _longer(best, whole)
        if boundary != "compression" and best.entries < len(entries) and best.refs < len(old):
            # A file holds no edits: one that only opens like a stored passage is a real repeat.
            window = alignment.agree_as_window(
                self._matcher, old, entries, may_fork=boundary != "import"
            )
            best = _longer(best, window)
        return best

    def _keep_dropped(
        self, missing: list[MessageRef], rest: list[HistoryEntry], *, mark_dropped: bool
    ) -> None:
        """Keep active what the host dropped. What it wrote instead goes before the tail it kept."""
        end = (
            alignment.end_of_kept_tail(self._matcher, missing, rest)
            if mark_dropped
            else len(missing)
        )
        resumes, resumed = alignment.overlap(self._matcher, missing[:end], rest)
        dropped = {ref.id for ref in (*missing[:resumes], *missing[end:])}
        written, done = list[HistoryEntry](), 0
        for entry in rest[:resumed]:
            kept = (n for n in range(done, resumes) if self._matcher.same(missing[n], entry))
            if (found := next(kept, None)) is None:
                written.append(entry)
                continue
            self._branch += missing[done:found]
            self._extend(written, ())
            self._branch.append(missing[found])
            dropped.remove(missing[found].id)
            done, written = found + 1, []
        self._branch += missing[done:resumes]
        self._extend(written, ())
        self._branch += missing[resumes:]
        self._branch = list(dict.fromkeys(self._branch))  # A known id can come out of order.
        self._extend(rest[resumed + end - resumes :], ())
        if mark_dropped:
            self._dropped |= dropped

    def _fork(self, missing: list[MessageRef], rest: list[HistoryEntry]) -> None:
        """Go on from where the history leaves the branch, storing only what has changed."""
        placed = {ref.id for ref in self._branch}
        active = placed.union(ref.id for ref in missing)
        inactive = [ref for ref in self._refs() if ref.id not in active]
        reusable = Reusable(self._matcher, missing, inactive, self._dropped)
        for entry in rest:
            if isinstance(entry, HostMessage):
                ref = self._stored(entry, partial(reusable.find, entry, self._tip()))
                taken = [each for each in reusable.take(ref) if each.id not in placed]
                self._branch += taken
                placed.update(each.id for each in taken)

    def _extend(self, entries: Sequence[HistoryEntry], candidates: Sequence[MessageRef]) -> None:
        """Put entries on the branch: as the stored message that each is, or else as a new one."""
        taken = {ref.id for ref in self._branch} if entries else set()
        for entry in entries:
            if not isinstance(entry, HostMessage):
                continue
            alike = (s for s in candidates if s.id not in taken and self._matcher.same(s, entry))
            ref = self._stored(entry, partial(next, alike, None))
            if ref.id not in taken:
                self._branch.append(ref)
                taken.add(ref.id)

    def _stored(self, entry: HostMessage, find: Callable[[], MessageRef | None]) -> MessageRef:
        """Return the message that `entry` is by its id or by `find`, or else add it."""
        return (
            self._additions.known(entry.incoming)
            or self._excerpted(entry)
            or find()
            or self._additions.add(entry.incoming, self._tip())
        )

    def _tip(self) -> str | None:
        return self._branch[-1].id if self._branch else None

    def _excerpted(self, entry: HostMessage) -> MessageRef | None:
        """Return the message that an entry is a mere excerpt of, or a forgotten one it shows."""
        bare = entry.signature.startswith(f"{entry.role}\n<excerpt ")
        shown = (ref for ref in self._refs() if ref.id in entry.excerpts)
        return next((s for s in shown if bare or s.fingerprint), None) if entry.excerpts else None


def _is_system(entry: HistoryEntry) -> bool:
    return isinstance(entry, HostMessage) and entry.role in SYSTEM_ROLES


def _summarizes(entries: Sequence[HistoryEntry], refs: Sequence[MessageRef]) -> bool:
    """Tell whether the entries differ from these messages because they summarize them."""
    ends = {entry.last for entry in entries if isinstance(entry, ReturnedSummary)}
    return bool(ends) and (
        isinstance(entries[0], ReturnedSummary) or any(s.id in ends for s in refs)
    )


def _longer(first: Agreement, second: Agreement) -> Agreement:
    return second if second.entries > first.entries else first
