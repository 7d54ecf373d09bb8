"""Exporting a scope as Markdown files that suit git and coding agents."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import Conflict, InvalidInput, ModelError
from lossless_memory.facts.notes.state import PROFILE_KINDS
from lossless_memory.facts.profile import profile
from lossless_memory.facts.sources import current_sources
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.records.synthesis import MemoryFiles
from lossless_memory.synthesis.export import folder_sync as folders
from lossless_memory.synthesis.export import llm_writer, markdown, slugs
from lossless_memory.synthesis.export.report import Export
from lossless_memory.text import times, validation

_log = logging.getLogger("lossless_memory")


def export(
    services: ScopeServices,
    folder: str | os.PathLike[str],
    *,
    synthesize: bool = False,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
    ask_model: bool = True,
) -> Export:
    """Write INDEX.md, MEMORY.md and skill/*/SKILL.md, touching only the files that differ.

    Without `ask_model`, a synthesis is the last one that still holds, with the notes that it lacks.
    """
    journal, root = services.journal, _root(folder)
    failure: ModelError | Conflict | None = None
    if synthesize and ask_model:
        chain = services.chains.required("export(synthesize=True)")
        zone = times.zone(services.config.recall.timezone)
        try:
            llm_writer.update(journal, chain, services.count, zone, progress)
        except (ModelError, Conflict) as error:
            failure = error
    try:
        # Rendered under the lock, so that an older state never overwrites a newer one.
        with folders.opened(root, journal.scope, force=bool(force)) as target:
            rendered, forgotten = _render(services, synthesize=bool(synthesize) and not failure)
            if failure and target.forgotten == forgotten:
                raise failure
            report = target.update(rendered, forgotten)
    except OSError as error:
        raise InvalidInput(
            f"Cannot export to {root}: {error}. Check the path, its permissions and free space."
        ) from error
    if failure:  # A model's failure must not keep forgotten words on disk.
        raise ModelError(
            f"{failure} Records were forgotten since the last export, so the files in {root} were "
            "rendered from the notes instead."
        ) from failure
    return report


def export_as_configured(services: ScopeServices, *, after_forget: bool = False) -> None:
    """Update `export.folder`, if it is set. A failure is logged, since the write has succeeded.

    A forget creates no folder, and waits for no model.
    """
    config, scope = services.config.export, services.journal.scope
    if config.folder is None:
        return
    folder = Path(config.folder).expanduser()
    if scope != "default":
        folder /= f"scopes/{slugs.suffixed(slugs.slug(scope), scope)}"
    if after_forget and not os.path.lexists(folder / folders.MANIFEST):
        return
    try:
        report = export(services, folder, synthesize=config.synthesize, ask_model=not after_forget)
    except Exception as error:  # noqa: BLE001 (The write stands, whatever went wrong here.)
        _log.warning("The export to %s failed: %s", folder, error)
    else:
        if not report.ok:
            _log.warning("The export left some files as they were. %s", report)


def _root(folder: str | os.PathLike[str]) -> Path:
    given = validation.text(
        os.fspath(folder) if isinstance(folder, os.PathLike) else folder, "folder"
    )
    try:
        root = Path(given).expanduser().resolve()
        if root.is_dir() or not root.exists():
            return root
        cause = "it is a file"
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error)
    raise InvalidInput(f"Cannot export to {given!r}: {cause}. Name a folder.")


def _render(services: ScopeServices, *, synthesize: bool) -> tuple[dict[str, str], int]:
    """Return each file's text by its path, and how many records had been forgotten by then."""
    journal = services.journal
    entries = profile(journal, (), None, services.count)
    with journal.read(fresh=True) as view:
        now = journal.now()
        said = [entry for entry in entries if entry.id in entry.sources and entry.id in view]
        edition, lacking = llm_writer.latest(view, now) if synthesize else (None, [])
        notes = Facts(view, now).current_notes()
        if edition:
            notes = _beside(edition, notes, {item.id for item in lacking})
        sources = current_sources(view, now)
        forgotten = len(view.erased)
    zone = times.zone(services.config.recall.timezone)
    statements, skills = markdown.from_notes(notes, said, zone)
    if edition:
        statements = [*edition.statements, *statements]
        skills = list({skill.slug: skill for skill in (*skills, *edition.skills)}.values())
    return markdown.render(sources, statements, skills), forgotten


def _beside(edition: MemoryFiles, notes: list[Note], unread: set[str]) -> list[Note]:
    """Return the notes that a model has not read, and the pins and profile notes it skipped."""
    cited = {id for entry in edition.statements for id in entry.sources}
    cited.update(id for skill in edition.skills for id in skill.sources)
    needed = {note.id for note in notes if note.pinned or note.kind in PROFILE_KINDS}
    shown = unread | (needed - cited)
    return [note for note in notes if note.id in shown]
