"""Rendering the memory files. The same records always give the same bytes."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, tzinfo

from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.sources import SourceListing
from lossless_memory.journal.records.display import with_warning
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.records.synthesis import Skill, Statement
from lossless_memory.messages import content
from lossless_memory.synthesis.export import slugs
from lossless_memory.text import passages
from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.times import local

OTHER = "Other Notes"
_SECTIONS = {
    "Profile": ("profile", "identity"),
    "Preferences": ("preference", "preferences"),
    "Goals": ("goal", "goals"),
    "Key Events": ("event", "events", "key event", "key events"),
}
SECTIONS = (*_SECTIONS, OTHER)

_SKILL_KINDS = ("skill", "procedure")
_SOURCES_SHOWN = 5
_DESCRIPTION_CHARS = 300
_CONTROL = lazy_re("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
# What could open a link, an image or a tag anywhere, or a block at the start of an entry.
_MARKUP = lazy_re(r"\\(?=\W|$)|[<\[]|^[#>*+=|`~_-]")
_NUMBERED = lazy_re(r"^\d+(?=[.)] )")
_STEPS = lazy_re(r"\n *(?:[-*] |\d+[.)] |```|#)")
_YAML_WORD = lazy_re(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z].*")


def section_of(kind: str) -> str:
    name = kind.lower().replace("_", " ")
    return next((title for title, kinds in _SECTIONS.items() if name in kinds), OTHER)


def from_notes(
    notes: Iterable[Note], said: Iterable[ProfileEntry] = (), zone: tzinfo = UTC
) -> tuple[list[Statement], list[Skill]]:
    """Return the entries of MEMORY.md, oldest first, and the notes that are skills.

    `said` has the user's own statements, which are shown as quotations.
    """
    dated = [(entry.at, _quotation(entry, zone)) for entry in said]
    skills: dict[str, Skill] = {}
    for note in notes:
        ids = (note.id, *note.sources[:_SOURCES_SHOWN])
        if note.kind.lower() not in _SKILL_KINDS:
            text = f"{with_warning(note).strip()} ({local(note.at, zone).date()})"
            entry = Statement(section=section_of(note.kind), text=text, sources=ids)
            dated.append((note.at, entry))
            continue
        title = _given(note, "title", "name") or _title(note.text)
        slug = slugs.slug(title)
        slug = slugs.suffixed(slug, note.id) if slug in skills else slug
        about = _given(note, "description") or _lead(note.text)
        skills[slug] = Skill(slug=slug, description=about, body=note.text, sources=ids)
    return [entry for _, entry in sorted(dated, key=lambda pair: pair[0])], list(skills.values())


def _quotation(entry: ProfileEntry, zone: tzinfo) -> Statement:
    day = str(local(entry.at, zone).date())
    text = f"“{entry.text}” ({', '.join(filter(None, (entry.speaker, day)))})"
    return Statement(section=section_of(entry.kind), text=text, sources=entry.sources)


def render(
    sources: Sequence[SourceListing], statements: Sequence[Statement], skills: Iterable[Skill]
) -> dict[str, str]:
    """Return each file's text by its path."""
    ordered = sorted(skills, key=lambda skill: skill.slug)
    pages = {"INDEX.md": _index(sources, ordered), "MEMORY.md": _memory(statements)}
    pages |= {_path(skill): _skill(skill) for skill in ordered}
    return {
        path: _printable("\n\n".join(filter(None, blocks))) + "\n" for path, blocks in pages.items()
    }


def _index(sources: Sequence[SourceListing], skills: Sequence[Skill]) -> Iterator[str]:
    yield "# Index"
    yield "Exported from memory. To see what an id stands for: `lossless-memory show ID`."
    yield "- [MEMORY.md](MEMORY.md): profile, preferences, goals, key events and other notes"
    yield "## Skills"
    yield "\n".join(f"- [{s.slug}]({_path(s)}): {_inline(_brief(s.description))}" for s in skills)
    yield "## Sources"
    yield "\n".join(_entry(": ".join(filter(None, (s.name, s.about))), [s.id]) for s in sources)


def _memory(statements: Sequence[Statement]) -> Iterator[str]:
    yield "# Memory"
    for section in SECTIONS:
        entries = [_entry(s.text, s.sources) for s in statements if s.section == section]
        if entries or section != OTHER:
            yield from (f"## {section}", "\n".join(entries))


def _skill(skill: Skill) -> Iterator[str]:
    name = skill.slug if _YAML_WORD.fullmatch(skill.slug) else f'"{skill.slug}"'
    # Many readers find the end of front matter by splitting on dashes.
    about = re.sub("-{3,}", "—", _brief(skill.description) or skill.slug)
    yield f"---\nname: {name}\ndescription: {json.dumps(about, ensure_ascii=False)}\n---"
    yield content.without_base64(skill.body).strip()
    yield f"Sources: [{', '.join(skill.sources)}]"


def _path(skill: Skill) -> str:
    return f"skill/{skill.slug}/SKILL.md"


def _entry(text: str, ids: Iterable[str]) -> str:
    return f"- {_inline(text)} [{', '.join(ids)}]"


def _inline(text: str) -> str:
    """Return text as one line that adds no heading, entry, link or HTML to a page."""
    return _NUMBERED.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", _line(text)))


def _line(text: str) -> str:
    return " ".join(_printable(content.without_base64(text)).split())


def _brief(text: str) -> str:
    line = _line(text)
    return passages.opening(line, _DESCRIPTION_CHARS)


def _printable(text: str) -> str:
    return _CONTROL.sub(" ", content.well_formed(text).replace("\r\n", "\n"))


def _given(note: Note, *keys: str) -> str:
    values = (note.metadata.get(key) for key in keys)
    return next((value.strip() for value in values if isinstance(value, str)), "")


def _title(text: str) -> str:
    return re.split(r"\n|[:.](?:\s|$)|[：。]", text.strip().lstrip("# "), maxsplit=1)[0]


def _lead(text: str) -> str:
    """Return what a skill says before its steps, with its heading as a sentence."""
    lead = _STEPS.split(text.strip(), maxsplit=1)[0].strip()
    return re.sub(r"\A#+ +(.+)\n", r"\1: ", lead).lstrip("# ")
