"""Working out what a host's history adds to a conversation, and which branch it follows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, TypeAlias

from lossless_memory.conversation.append import Additions
from lossless_memory.conversation.history import MessageRef, to_spans
from lossless_memory.conversation.sync import alignment
from lossless_memory.conversation.sync.alignment import Agreement, Entry
from lossless_memory.conversation.sync.strip_injected import Said, Summarized, read_back
from lossless_memory.messages.validate import SYSTEM_ROLES, Incoming
from lossless_memory.records.conversation import Branch, Message

Boundary: TypeAlias = Literal["rewind", "compression", "import"] | None
"""Why a history may lack stored messages. An import keeps them, and expects them back."""


class Sync:
    """Plans the commit that brings one conversation in line with histories of a host's."""

    def __init__(self, additions: Additions) -> None:
        thread = additions.thread
        self._additions = additions
        self._matcher = additions.matcher
        self._branch = [thread.refs[index] for index in thread.active]
        self._dropped = {thread.refs[index].id for index in thread.dropped}

    def follow(self, history: Sequence[Incoming], boundary: Boundary) -> None:
        """Make `history` the active branch, adding only the messages that are new."""
        for incoming in history:
            self._additions.known(incoming)  # Refuses other content under a known id.
        view = self._additions.view
        entries = [entry for incoming in history for entry in read_back(view, incoming)]
        system = list(takewhile(lambda ref: ref.system, self._branch))
        prompt = list(takewhile(_is_system, entries))
        old, entries = self._branch[len(system) :], entries[len(prompt) :]
        self._start(system, prompt, emptied=boundary == "rewind" and not entries)
        agreed = self._agree(old, entries, boundary)
        self._branch += old[: agreed.refs]
        left, rest = old[agreed.refs :], entries[agreed.entries :]
        if boundary in ("compression", "import") or _stands_for(rest, left):
            self._bridge(left, rest, remember=boundary == "compression")
        elif rest:
            self._diverge(rest, edited=bool(left))
        elif boundary != "rewind":
            self._branch += left

    def records(self) -> list[Message | Branch]:
        """Return the new messages, and a `Branch` unless appending them says it all."""
        additions, thread = self._additions, self._additions.thread
        records: list[Message | Branch] = [*additions.messages.values()]
        index = {ref.id: n for n, ref in enumerate(self._refs())}
        active = [index[ref.id] for ref in self._branch]
        dropped = {index[id] for id in self._dropped}.intersection(active)
        appended = [*thread.active, *range(len(thread.refs), len(index))]
        if (active, dropped) == (appended, thread.dropped):
            return records
        branch = Branch(
            conversation=additions.conversation,
            at=additions.now,
            active=to_spans(active),
            dropped=to_spans(sorted(dropped)),
        )
        return [*records, branch]

    def _refs(self) -> list[MessageRef]:
        return [*self._additions.thread.refs, *self._additions.refs]

    def _start(self, system: list[MessageRef], prompt: list[Entry], *, emptied: bool) -> None:
        """A host may leave its system prompt out, or change it, without the rest being new."""
        if len(prompt) <= len(system) and all(map(self._matcher.same, system, prompt)):
            self._branch = system[: len(prompt)] if emptied else system
        else:
            self._branch = []
            self._extend(prompt, [ref for ref in self._refs() if ref.system])

    def _agree(self, old: list[MessageRef], entries: list[Entry], boundary: Boundary) -> Agreement:
        """Read the history as compressed, as whole or as a window: whichever explains most."""
        best = alignment.agree(self._matcher, old, entries, self._dropped)
        if best.entries < len(entries) and self._dropped:
            whole = alignment.agree(self._matcher, old, entries)
            if boundary == "compression" and whole.entries > best.entries:  # It has these again.
                self._dropped -= {ref.id for ref in old[: whole.refs]}
            best = _longer(best, whole)
        if boundary != "compression" and best.entries < len(entries) and best.refs < len(old):
            # A file holds no edits: one that only opens like a stored passage is a real repeat.
            window = alignment.slide(self._matcher, old, entries, may_fork=boundary != "import")
            best = _longer(best, window)
        return best

    def _bridge(self, left: list[MessageRef], rest: list[Entry], *, remember: bool) -> None:
        """Keep what the host dropped, and put what it wrote instead before the part it kept."""
        end = alignment.kept_end(self._matcher, left, rest) if remember else len(left)
        resumes, resumed = alignment.overlap(self._matcher, left[:end], rest)
        dropped = {ref.id for ref in (*left[:resumes], *left[end:])}
        written, done = list[Entry](), 0
        for entry in rest[:resumed]:
            kept = (n for n in range(done, resumes) if self._matcher.same(left[n], entry))
            if (found := next(kept, None)) is None:
                written.append(entry)
                continue
            self._branch += left[done:found]
            self._extend(written, ())
            self._branch.append(left[found])
            dropped.remove(left[found].id)
            done, written = found + 1, []
        self._branch += left[done:resumes]
        self._extend(written, ())
        self._branch += left[resumes:]
        self._branch = list(dict.fromkeys(self._branch))  # A known id can come out of order.
        self._extend(rest[resumed + end - resumes :], ())
        if remember:
            self._dropped |= dropped

    def _diverge(self, rest: list[Entry], *, edited: bool) -> None:
        """Follow a branch that was stored before for as long as the history does, then add."""
        taken = {ref.id for ref in self._branch}
        inactive = [ref for ref in self._refs() if ref.id not in taken]
        children = defaultdict(list)
        for ref in inactive:
            children[ref.parent].append(ref)
        followed = 0
        for entry in rest:
            after = children[self._branch[-1].id if self._branch else None]
            child = next((ref for ref in after if self._matcher.same(ref, entry)), None)
            if child is None:
                break
            self._branch.append(child)
            followed += 1
        # What follows an edit is new, but a forgotten message must not come back that way.
        self._extend(rest[followed:], [ref for ref in inactive if edited and ref.fingerprint])

    def _extend(self, entries: Sequence[Entry], candidates: Sequence[MessageRef]) -> None:
        """Put entries on the branch: as the stored message that each is, or else as a new one."""
        taken = {ref.id for ref in self._branch} if entries else set()
        for entry in entries:
            if not isinstance(entry, Said):
                continue
            alike = (s for s in candidates if s.id not in taken and self._matcher.same(s, entry))
            ref = (
                self._additions.known(entry.incoming)
                or self._excerpted(entry)
                or next(alike, None)
                or self._additions.add(
                    entry.incoming, self._branch[-1].id if self._branch else None
                )
            )
            if ref.id not in taken:
                self._branch.append(ref)
                taken.add(ref.id)

    def _excerpted(self, entry: Said) -> MessageRef | None:
        """Return the message that an entry is a mere excerpt of, or a forgotten one it shows."""
        bare = entry.signature.startswith(f"{entry.role}\n<excerpt ")
        shown = (ref for ref in self._refs() if ref.id in entry.excerpts)
        return next((s for s in shown if bare or s.fingerprint), None) if entry.excerpts else None


def _is_system(entry: Entry) -> bool:
    return isinstance(entry, Said) and entry.role in SYSTEM_ROLES


def _stands_for(entries: Sequence[Entry], refs: Sequence[MessageRef]) -> bool:
    """Tell whether entries differ from these refs because they summarize them, not by an edit."""
    ends = {entry.last for entry in entries if isinstance(entry, Summarized)}
    return bool(ends) and (isinstance(entries[0], Summarized) or any(s.id in ends for s in refs))


def _longer(first: Agreement, second: Agreement) -> Agreement:
    return second if second.entries > first.entries else first
