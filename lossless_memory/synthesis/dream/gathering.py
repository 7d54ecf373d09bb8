"""Choosing what goes into each of a dream's prompts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import chain, islice

from lossless_memory.context.services import ScopeServices
from lossless_memory.context.summarizers.extractive import ExtractiveSummarizer
from lossless_memory.facts import revisions
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.profile import profile
from lossless_memory.history import markup
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.protocols import SummaryRequest
from lossless_memory.synthesis import batching
from lossless_memory.synthesis.dream import prompts
from lossless_memory.synthesis.dream.reading import Shown, Turn, turns_before, users_turns
from lossless_memory.synthesis.dream.working_set import WorkingSet

_BATCH_TOKENS = 6_000  # With more at once, models skip facts and overrun the reply.
_TOOL_TOKENS = 500
_EARLIER_TURN_TOKENS = 100
_QUERY_CHARS = 500
_HITS_PER_QUERY = 3
# Related notes get what is left of three and a half times the text, but a few always go in.
_PROMPT_PER_TEXT, _INSTRUCTIONS = 3.3, 240
_FEWEST_RELATED, _MOST_RELATED = 2, 60
_TOKENS_PER_NOTE = 55  # What each of those few may cost, with its id and day.


class Gatherer:
    """Cuts messages into batches, and adds to each the turns before it and the related notes."""

    def __init__(self, services: ScopeServices, working: WorkingSet, zone: tzinfo) -> None:
        self._services, self._working, self._zone = services, working, zone
        self._journal, self._count = services.journal, services.count

    def batches(
        self, ids: Iterable[str], prompt_tokens: int
    ) -> Iterator[tuple[list[Turn], list[str]]]:
        """Yield runs of turns that fit a prompt, each with the ids of those that end in it."""
        room = min(_BATCH_TOKENS, batching.record_tokens(prompt_tokens) * 2 // 3)
        turns: dict[str, Turn] = {}

        def items() -> Iterator[batching.PromptItem]:
            for turn in self.turns(self._by_conversation(ids)):
                turns[turn.id] = turn._replace(text="")
                yield prompts.turn_item(self._condensed(turn))

        for batch in batching.batches(items(), room, self._count):
            parts = [turns[item.id]._replace(text=item.text) for item in batch]
            yield parts, [item.id for item in batch if item.last]

    def shown(self, turns: Sequence[Turn], unreviewed: Sequence[str], prompt_tokens: int) -> Shown:
        """Return what to show for these turns, with as many of the unreviewed notes as fit."""
        new = [turn for turn in turns if turn.text.strip()]
        used = self._turns_cost(new)
        room = min(batching.record_tokens(prompt_tokens) - used, _BATCH_TOKENS)
        earlier = self._earlier(turns, room // 3)
        room -= self._turns_cost(earlier)
        fresh = self._fitting((self._working.notes[id] for id in unreviewed), room // 2)
        room -= self._notes_cost(fresh)
        texts = [turn.text for turn in new if turn.author == "user"] + [n.text for n in fresh]
        related = self._fitting(islice(self._related(earlier, texts, fresh), _MOST_RELATED), room)
        if not fresh:
            affordable = _PROMPT_PER_TEXT * sum(self._count(turn.text) for turn in new)
            cheap = self._fitting(related, int(affordable) - used - _INSTRUCTIONS)
            fewest = _FEWEST_RELATED + len(earlier)
            always = self._fitting(related[:fewest], fewest * _TOKENS_PER_NOTE) or related[:1]
            related = max(cheap, always, key=len)
        return Shown(
            new=new,
            earlier=earlier,
            notes=sorted([*fresh, *related], key=lambda note: note.at),
            unreviewed=[note.id for note in fresh],
            statements=self._doubtful([*earlier, *new]),
        )

    def sources_of(self, note: Note) -> list[Turn]:
        """Return the user's turns that a note cites."""
        return [turn for turn in self.turns(note.sources) if turn.author == "user"]

    def turns(self, ids: Iterable[str]) -> Iterator[Turn]:
        """Yield those of these records that are messages, and not forgotten."""
        for id in ids:
            with self._journal.read(refresh=False) as view:
                record = view.get_or_none(id)
                if not isinstance(record, Message):
                    continue
                turn = Turn.of(view, record, self._journal.now())
            yield turn

    def _doubtful(self, turns: Sequence[Turn]) -> dict[str, list[ProfileEntry]]:
        """Return the statements that a model may strike, since the turns around them allow it."""
        ids: set[str] = set()
        for conversation in {turn.conversation for turn in turns}:
            own = users_turns(turns, conversation)
            ids.update(own[n].id for n in revisions.not_their_own([turn.typed for turn in own]))
        found: dict[str, list[ProfileEntry]] = {}
        if ids:
            for entry in profile(self._journal, (), None, self._count):
                if entry.id in ids:
                    found.setdefault(entry.id, []).append(entry)
        return found

    def _by_conversation(self, ids: Iterable[str]) -> Iterator[str]:
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for turn in self.turns(ids):
            groups[turn.conversation].append(turn.id)
        return chain.from_iterable(groups.values())

    def _condensed(self, turn: Turn) -> Turn:
        if turn.author != "tool" or len(turn.text) <= 4 * _TOOL_TOKENS:
            return turn
        request = SummaryRequest(text="  " + markup.indent(turn.text), max_tokens=_TOOL_TOKENS)
        return turn._replace(text=ExtractiveSummarizer(self._count).summarize(request))

    def _earlier(self, turns: Sequence[Turn], room: int) -> list[Turn]:
        """Return the turns just before each conversation's first, as far as they fit."""
        firsts = {turn.conversation: turn for turn in reversed(turns)}
        found: list[Turn] = []
        with self._journal.read(refresh=False) as view:
            for first in firsts.values():
                for turn in turns_before(view, first, self._journal.now()):
                    turn = turn._replace(text=clip(turn.text, _EARLIER_TURN_TOKENS, self._count))
                    room -= self._turns_cost([turn])
                    if room >= 0:
                        found.append(turn)
        return found[::-1]

    def _related(
        self, earlier: Sequence[Turn], texts: Sequence[str], taken: Sequence[Note]
    ) -> Iterator[Note]:
        """Yield the notes of the turns before, then those that recall finds, then the newest."""
        notes, before = self._working.notes, {turn.id for turn in earlier}
        newest = sorted(notes.values(), key=lambda note: note.at, reverse=True)
        anchored = [note.id for note in newest if before.intersection(note.sources)]
        recalled = self._recalled(texts) if len(notes) > _FEWEST_RELATED else []
        ranked = dict.fromkeys([*anchored, *recalled, *(note.id for note in newest)])
        skipped = {note.id for note in taken}
        return (notes[id] for id in ranked if id in notes and id not in skipped)

    def _recalled(self, texts: Sequence[str]) -> list[str]:
        queries = (text[:_QUERY_CHARS] for text in texts if text[:_QUERY_CHARS].strip())
        found = (self._services.recall(q, k=_HITS_PER_QUERY, kinds=Note.type) for q in queries)
        hits = sorted(chain.from_iterable(found), key=lambda hit: hit.score, reverse=True)
        return [hit.id for hit in hits]

    def _fitting(self, notes: Iterable[Note], room: int) -> list[Note]:
        """Return the first notes that fit whole. One that is too long by itself is passed over."""
        kept: list[Note] = []
        left = room
        for note in notes:
            cost = self._notes_cost([note])
            if cost <= left:
                kept.append(note)
                left -= cost
            elif cost <= room:
                break
        return kept

    def _notes_cost(self, notes: Iterable[Note]) -> int:
        return sum(prompts.note_item(note, self._zone).cost(self._count) for note in notes)

    def _turns_cost(self, turns: Iterable[Turn]) -> int:
        return sum(prompts.turn_item(turn).cost(self._count) for turn in turns)
