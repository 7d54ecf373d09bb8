"""What `dream` asks a model, in words and as a schema.

A small model copies any example, so the shapes are described in words. They are few, because every
call pays for them.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from lossless_memory.history.markup import indent
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages import content
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.models.llm.schemas import TEXT, Schema, list_of, object_of, one_of
from lossless_memory.protocols import Prompt
from lossless_memory.synthesis import batching
from lossless_memory.synthesis.batching import PromptItem
from lossless_memory.synthesis.dream.reading import Shown, Turn
from lossless_memory.text import times

KINDS = ("profile", "preference", "goal", "event", "fact", "skill")

_SYSTEM = f"You keep long-term notes. Reply in JSON. {DATA_RULE}"
_EXTRACT = (
    'Under "notes" list each lasting fact in the new messages only: "sources" (message ids), '
    '"text" (one sentence that stands alone, in their language, with days as dates), "kind" '
    f'({", ".join(KINDS)}; health and dependants are profile) and "replaces" (ids of what it makes '
    "untrue; keep in the text what still holds)."
)
_STRIKE = 'Under "strike" list user words that are play or another\'s: "id", "quote", "reason".'
_REVIEW = (
    'Under "supersede" list each known note that a later one makes untrue, as "old" and "new" ids '
    'and a "reason". Under "merge" list notes that say the same, and under "promote" a lesson '
    'from notes that recur, each as "ids" and a "text" that loses no word. In doubt, list nothing.'
)
_CHARS_PER_NOTE = 40
_MOST_CITED = 3


def prompt(shown: Shown, now: datetime, zone: tzinfo, max_tokens: int) -> Prompt:
    """Return one request that both extracts notes from messages and reviews the notes."""
    sections = {
        "already known": batching.listing(note_item(note, zone) for note in shown.notes),
        "earlier messages": _transcript(shown.earlier, zone),
        "new messages": _transcript(shown.new, zone),
    }
    data = [fenced(kind, text) for kind, text in sections.items() if text]
    tasks = list(_tasks(shown))
    task = " ".join([batching.today_line(now, zone), *(words for words, _ in tasks)])
    return Prompt(
        system=_SYSTEM,
        text="\n".join([*data, task]),
        max_tokens=max_tokens,
        purpose="dream extract" if shown.new else "dream review",
        schema=object_of(**{name: kind for _, lists in tasks for name, kind in lists.items()}),
    )


def note_item(note: Note, zone: tzinfo) -> PromptItem:
    return PromptItem.of_day(note.id, note.at, note.kind, note.text, zone)


def turn_item(turn: Turn) -> PromptItem:
    """Only a user's message gets its id, which costs more than many messages do."""
    speaker = batching.label(turn.speaker)
    label = f"[{turn.id}] {speaker}: " if turn.author == "user" else f"{turn.author}: "
    return PromptItem(turn.id, label, content.without_base64(turn.text))


def _transcript(turns: Sequence[Turn], zone: tzinfo) -> str:
    """Lay turns out, with an empty line between conversations and a day on the first of each."""
    lines: list[str] = []
    last = None
    for turn in turns:
        item, day = turn_item(turn), times.local(turn.at, zone).date()
        if last and last[0] != turn.conversation:
            lines.append("")
        if last != (turn.conversation, day):
            item = PromptItem.of_day(turn.id, turn.at, turn.speaker, turn.text, zone)
        lines.append(item.label + indent(item.text))
        last = turn.conversation, day
    return "\n".join(lines)


def _tasks(shown: Shown) -> Iterator[tuple[str, dict[str, Schema]]]:
    """Yield the words and the reply's lists for each task that has something to work on."""
    notes = [note.id for note in shown.notes]
    users = [turn.id for turn in shown.new if turn.author == "user"]
    if shown.new:
        citable = one_of(users or [turn.id for turn in shown.new])
        replaceable = one_of([*notes, *users] or [shown.new[0].id])
        note = object_of(
            # With the id first, a small model writes of that message, and not of what is known.
            sources=list_of(citable, least=1, most=_MOST_CITED),
            text=TEXT,
            kind=one_of(KINDS),
            replaces=list_of(replaceable, most=_MOST_CITED),
        )
        most = sum(1 + len(turn.text) // _CHARS_PER_NOTE for turn in shown.new) + 1
        yield _EXTRACT, {"notes": list_of(note, most=most)}
    if shown.statements:
        strike = object_of(id=one_of(shown.statements), quote=TEXT, reason=TEXT)
        most = sum(map(len, shown.statements.values()))
        yield _STRIKE, {"strike": list_of(strike, most=most)}
    if shown.unreviewed and len(notes) > 1:
        pair = object_of(reason=TEXT, old=one_of(notes), new=one_of([*notes, *users]))
        group = object_of(ids=list_of(one_of(notes), least=2, most=len(notes)), text=TEXT)
        groups = list_of(group, most=len(notes) // 2)
        pairs = list_of(pair, most=len(notes) - 1)
        yield _REVIEW, {"supersede": pairs, "merge": groups, "promote": groups}
