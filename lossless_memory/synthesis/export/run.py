"""Exporting a scope as Markdown files that suit git and coding agents."""

import logging
import os
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path

from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import Conflict, InvalidInput, ModelError
from lossless_memory.facts.entries import fitting
from lossless_memory.facts.profile import entries_in
from lossless_memory.facts.sources import current_sources
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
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
) -> Export:
    """Write INDEX.md, MEMORY.md and skill/*/SKILL.md, touching only the files that differ."""
    journal, root, failure = services.journal, _root(folder), None
    zone = times.zone(services.config.recall.timezone)
    if synthesize:
        chain = services.chains.required("export(synthesize=True)")
        try:
            llm_writer.update(journal, chain, services.count, zone, progress)
        except (ModelError, Conflict) as error:
            failure = error
    try:
        # Rendered under the lock, so that an older state never overwrites a newer one.
        with folders.opened(root, journal.scope, force=bool(force)) as target:
            with journal.read(fresh=True) as view:
                rendered = _render(journal, view, zone, synthesize=bool(synthesize) and not failure)
                forgotten = len(view.erased)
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


def export_as_configured(services: ScopeServices) -> None:
    """Update `export.folder`, if it is set. A failure is logged, since the write has succeeded."""
    config, scope = services.config.export, services.journal.scope
    if config.folder is None:
        return
    folder = Path(config.folder)
    if scope != "default":
        folder /= f"scopes/{slugs.suffixed(slugs.slug(scope), scope)}"
    try:
        report = export(services, folder, synthesize=config.synthesize)
    except Exception as error:  # noqa: BLE001 (The source is stored, whatever went wrong here.)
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


def _render(journal: Journal, view: View, zone: tzinfo, *, synthesize: bool) -> dict[str, str]:
    now = journal.now()
    profile = fitting(entries_in(journal, view), None, lambda _: 0)  # All of it, oldest first.
    said = [entry for entry in profile if entry.id in entry.sources]
    edition = llm_writer.latest(view, now)[0] if synthesize else None
    notes = () if edition else Facts(view, now).current_notes()
    entries, skills = markdown.from_notes(notes, said, zone)
    if edition:
        entries, skills = [*edition.statements, *entries], list(edition.skills)
    return markdown.render(current_sources(view, now), entries, skills)
