"""Having a model write the memory files. Each version of them is stored as a `MemoryFiles`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime, tzinfo

import attrs

from lossless_memory.errors import Conflict, ModelError
from lossless_memory.facts.sources import current_sources
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.synthesis import MemoryFiles, Skill, Statement
from lossless_memory.journal.view import View
from lossless_memory.messages.tokens.budget import within
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import CountTokens, Prompt, Reply
from lossless_memory.synthesis import batching, citations
from lossless_memory.synthesis.batching import PromptItem
from lossless_memory.synthesis.export import markdown, slugs
from lossless_memory.synthesis.export.parse_reply import DraftEntry, ExportDraft, read_draft

_SYSTEM = f"You maintain an agent's MEMORY.md and its skills, from records alone. {DATA_RULE}"
_TASK = f"""Merge the records into the current files, if there are any. Reply in Markdown, with \
each section that changes, in full, under a heading "## NAME", where NAME is one of: \
{", ".join(markdown.SECTIONS)}. An entry is one bullet that ends with the ids behind it, in square \
brackets, and with those of any entry that it replaces. Then give each reusable procedure that \
is new or changes, in full, under a heading \
"## Skill: its-name": one line on when to use it, the steps, and its ids. If nothing changes, \
reply with one section as it is. Keep all sections together within {{words}} words."""
_REPLY_TOKENS = 8_000


class _EditionSources:
    types = (MemoryFiles.type,)

    def __init__(self) -> None:
        self.sources: dict[str, tuple[str, ...]] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, MemoryFiles):
            self.sources[record.id] = record.sources


def latest(
    view: View, now: datetime, zone: tzinfo = UTC
) -> tuple[MemoryFiles | None, list[PromptItem]]:
    """Return the last edition that rests only on current records, and the records that it lacks.

    So once something is superseded, the work starts again from before the model first saw it.
    """
    items = {note.id: PromptItem.of(note, zone=zone) for note in Facts(view, now).current_notes()}
    for source in current_sources(view, now):
        items[source.id] = PromptItem.dated(
            source.id, source.at, source.name or "source", source.about, zone
        )
    editions = view.project(_EditionSources).sources
    valid: dict[str, None] = {}
    for id, sources in editions.items():
        if all(source in items or source in valid for source in sources):
            valid[id] = None
    ancestry = list(valid)[-1:]
    for id in ancestry:
        ancestry.extend(editions.get(id, ()))
        items.pop(id, None)
    edition = view.get(ancestry[0]) if ancestry else None
    return edition if isinstance(edition, MemoryFiles) else None, list(items.values())


def update(
    journal: Journal,
    chain: ModelChain,
    count: CountTokens,
    zone: tzinfo,
    progress: Callable[[int, int], None] | None = None,
) -> None:
    """Commit editions until one covers every current note and source."""
    with journal.read() as view:
        if not latest(view, journal.now())[1]:
            return
    with claimed(journal, "edition", seconds=chain.max_seconds) as renew:

        def write(prompt_tokens: int) -> None:
            with journal.read(fresh=True) as view:
                edition, lacking = latest(view, journal.now(), zone)
            room = batching.record_tokens(prompt_tokens) // 2
            batches = list(batching.batches(lacking, room, count))
            pending: dict[str, None] = dict.fromkeys([edition.id] if edition else [])
            for done, batch in enumerate(batches, 1):
                pending |= dict.fromkeys(item.id for item in batch)
                edition = _revise(journal, chain, count, room, edition, batch, tuple(pending))
                if batch[-1].last:  # Half a record must not count as read.
                    edition = _commit(journal, edition)
                    pending = {edition.id: None}
                renew()
                if progress:
                    progress(done, len(batches))

        chain.fitted(write)


def _commit(journal: Journal, edition: MemoryFiles) -> MemoryFiles:
    def plan(view: View) -> list[MemoryFiles]:
        if not all(id in view for id in edition.sources):
            raise Conflict("A record was forgotten while the model wrote. Export again.")
        return [attrs.evolve(edition, at=journal.now())]

    return journal.commit(plan)[0]


def _revise(
    journal: Journal,
    chain: ModelChain,
    count: CountTokens,
    room: int,
    before: MemoryFiles | None,
    batch: Sequence[PromptItem],
    sources: tuple[str, ...],
) -> MemoryFiles:
    # An edition that is not yet committed is carried on under its id, which its entries may cite.
    blank = MemoryFiles(sources=sources, model="")
    id = before.id if before and before.id not in sources else blank.id
    base = attrs.evolve(before or blank, id=id, sources=sources)
    files, seen = _current_files(base, batch, room, count)
    shown = {item.id: citations.words(item.text) for item in batch}
    tokens = min(_REPLY_TOKENS, room)
    data = [fenced("current files", files)] if files else []
    data.append(fenced("records", batching.listing(batch)))

    def read(reply: Reply) -> MemoryFiles:
        revised = _merged(base, read_draft(reply.text), shown, seen)
        whole = _with_lost_entries(revised, base)
        # Once the page is full, what to leave out is the model's choice.
        return whole if count(_memory(whole)) <= room else revised

    def reject(reply: Reply) -> str | None:
        if data[-1] in reply.text:
            return "copied"
        try:
            return "too long" if count(_memory(read(reply))) > 2 * room else None
        except ModelError:
            return "unreadable"

    text = "\n\n".join([*data, _TASK.format(words=tokens // 5)])
    prompt = Prompt(system=_SYSTEM, text=text, max_tokens=tokens, purpose="export")
    answer = chain.ask(journal, prompt, reject=reject)
    return attrs.evolve(read(answer.reply), model=answer.model)


def _current_files(
    edition: MemoryFiles, batch: Sequence[PromptItem], room: int, count: CountTokens
) -> tuple[str, set[str]]:
    """Return the memory with the skills that fit, the nearest first, and those skills' slugs."""
    wanted = citations.words(" ".join(item.text for item in batch))
    memory = _memory(edition)
    nearest = sorted(edition.skills, key=lambda s: -len(citations.words(s.body) & wanted))
    shown = within(nearest, room - count(memory), lambda skill: count(_skill_block(skill)))
    blocks = [memory, *map(_skill_block, shown)]
    return "\n\n".join(filter(None, blocks)), {skill.slug for skill in shown}


def _skill_block(skill: Skill) -> str:
    return f"## Skill: {skill.slug}\n{skill.description}\n{skill.body}\n{_ids(skill.sources)}"


def _memory(edition: MemoryFiles) -> str:
    lines = []
    for section in markdown.SECTIONS:
        if entries := [s for s in edition.statements if s.section == section]:
            lines += [f"## {section}", *(f"- {e.text} {_ids(e.sources)}" for e in entries)]
    return "\n".join(lines)


def _ids(sources: Sequence[str]) -> str:
    return f"[{', '.join(sources)}]"


def _merged(
    base: MemoryFiles, draft: ExportDraft, shown: Mapping[str, Set[str]], seen: Set[str]
) -> MemoryFiles:
    """Return `base` with the draft's sections and skills in place of its own."""
    old: list[Statement | Skill] = [*base.statements, *base.skills]
    known = {id: frozenset[str]() for entry in old for id in entry.sources} | dict(shown)
    same = {statement.text: statement.sources for statement in base.statements}

    def grounded(entries: Sequence[DraftEntry]) -> Iterator[tuple[DraftEntry, tuple[str, ...]]]:
        for entry in dict.fromkeys(entries):
            claimed = (*same.get(entry.text, ()), *entry.cited)
            sources = tuple(id for id in dict.fromkeys(claimed) if id in known)
            sources = sources or citations.support(entry.text, (), shown)
            # An entry that cites nothing leads to all that the model read. One that cites only
            # what it never read is made up.
            if entry.text and (sources or not entry.cited):
                yield entry, sources or (base.id,)

    new = [
        Statement(section=e.name, text=e.text, sources=ids) for e, ids in grounded(draft.entries)
    ]
    changed = {statement.section for statement in new}
    skills = {skill.slug: skill for skill in base.skills}
    unseen = {slug: skill for slug, skill in skills.items() if slug not in seen}
    for entry, sources in grounded(draft.skills):
        slug = entry.name if entry.name in skills else slugs.slug(re.sub("[`*]", "", entry.name))
        body = entry.text
        if kept := unseen.get(slug):  # The model cannot have meant to replace what it never saw.
            body, sources = f"{kept.body}\n\n{body}", tuple(dict.fromkeys(kept.sources + sources))
        skills[slug] = Skill(slug=slug, description=entry.description, body=body, sources=sources)
    statements = (*(s for s in base.statements if s.section not in changed), *new)
    return attrs.evolve(base, statements=statements, skills=tuple(skills.values()))


def _with_lost_entries(revised: MemoryFiles, base: MemoryFiles) -> MemoryFiles:
    """Put back the entries whose records are cited no more: models often write only the new."""
    cited = {id for statement in revised.statements for id in statement.sources}
    traced = (s for s in base.statements if not s.sources[0].startswith(MemoryFiles.prefix))
    lost = [statement for statement in traced if cited.isdisjoint(statement.sources)]
    return attrs.evolve(revised, statements=(*lost, *revised.statements))
