"""Reading the memory files that a model drafted in Markdown."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory.errors import ModelError
from lossless_memory.models.llm import replies
from lossless_memory.synthesis import citations
from lossless_memory.synthesis.export import markdown
from lossless_memory.text.patterns import lazy_re

_HEADING = lazy_re(r"(#{1,3}) +(.+)")
_SKILL_HEADING = lazy_re(r"skill ?: *(.+)", re.IGNORECASE)
_BULLET = lazy_re(r"(?:[-*•]|\d+\.) +")
_ENDS_IN_IDS = lazy_re(r"\d\]\.?\s*$")
_NOTHING = lazy_re(r"\W*(?:none|nothing|n/a|no changes?)?\W*", re.IGNORECASE)


class DraftEntry(NamedTuple):
    """An entry under the section `name`, or the skill `name`, with the ids that it gives."""

    name: str
    text: str
    cited: tuple[str, ...]
    description: str = ""


class ExportDraft(NamedTuple):
    entries: list[DraftEntry]
    skills: list[DraftEntry]


def read_draft(reply: str) -> ExportDraft:
    """Return the entries and skills in a reply, or raise `ModelError` if it is no such draft."""
    text = _unwrapped(replies.prose(reply))
    if any(_is_ours(title) for title, _ in _parts(text)):
        return _from_markdown(text)
    entries = list(_loose_entries(text))
    if not entries:
        raise ModelError("The model's reply has none of the sections that it was asked for.")
    return ExportDraft(entries, [])


def _unwrapped(text: str) -> str:
    """Return a page without the code fences around it, and the model's chat outside them."""
    lines = text.split("\n")
    fences = [n for n, line in enumerate(lines) if line.startswith("```")]
    if not fences or len(fences) % 2:
        return text
    first, last = fences[0], fences[-1]  # Those between may be a skill's own.
    headed = [bool(_HEADING.match(line)) for line in lines]
    wrapped = any(headed) and not any(headed[:first] + headed[last:])
    return "\n".join(lines[first + 1 : last]) if wrapped else text


def _loose_entries(text: str) -> Iterator[DraftEntry]:
    """Yield the entries of a page without our headings: under its title, or ending in their ids."""
    for title, lines in _parts(text):
        titled = title.lower() == "memory"
        for item in _items(lines, prose_counts=True):
            entry = _entry(title, item)
            if entry.text and (titled or (entry.cited and _ENDS_IN_IDS.search(item))):
                yield entry


def _is_ours(title: str) -> bool:
    return bool(_SKILL_HEADING.match(title)) or _is_section(title)


def _is_section(name: str) -> bool:
    return markdown.section_of(name) != markdown.OTHER or name.lower() == markdown.OTHER.lower()


def _parts(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading with its lines. A skill keeps its own headings and its code."""
    title, lines, in_code = "", list[str](), False
    for line in text.split("\n"):
        in_skill = _SKILL_HEADING.match(title)
        in_code ^= bool(in_skill) and line.lstrip().startswith("```")
        heading = None if in_code else _HEADING.fullmatch(line.rstrip())
        name = heading[2].strip("*: ") if heading else ""
        if heading and (not in_skill or (len(heading[1]) < 3 and _is_ours(name))):
            yield title, lines
            title, lines = name, []
        else:
            lines.append(line)
    yield title, lines


def _from_markdown(text: str) -> ExportDraft:
    draft = ExportDraft([], [])
    for title, lines in _parts(text):
        if skill := _SKILL_HEADING.match(title):
            body = "\n".join(line for line in lines if not line.startswith("Sources:")).strip()
            about, _, rest = citations.keep_only(body).partition("\n")
            name, ids = citations.keep_only(skill[1]), citations.cited("\n".join([title, *lines]))
            draft.skills.append(DraftEntry(name, rest.strip() or about, ids, about))
        elif title:
            draft.entries.extend(_entry(title, item) for item in _items(lines, _is_section(title)))
    return draft


def _items(lines: list[str], prose_counts: bool) -> list[str]:
    """Return a section's bullets, or failing those its lines. Other prose is the model's chat."""
    items: list[str] = []
    for line in lines:
        if bullet := _BULLET.match(line.lstrip()):
            items.append(line.lstrip()[bullet.end() :])
        elif items and line.startswith(" "):
            items[-1] += line
    return items or [line for line in lines if prose_counts and not line.startswith("```")]


def _entry(heading: str, item: str) -> DraftEntry:
    text = citations.keep_only(item)
    said = "" if _NOTHING.fullmatch(text) else text
    return DraftEntry(markdown.section_of(heading), said, citations.cited(item))
