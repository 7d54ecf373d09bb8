"""The pages about a whole scope: its overview and its notes."""

from datetime import UTC, datetime, time

from lossless_memory.adapter import times
from lossless_memory.interfaces.viewer import chart
from lossless_memory.interfaces.viewer.visit import PAGE, Paging, Shown, Visit

_FAR_FUTURE = datetime(9999, 12, 31, tzinfo=UTC)


def overview(visit: Visit) -> Shown:
    memory, scopes = visit.memory, visit.root.scopes()
    profile = memory.profile()
    scope_paging = Paging.of(visit, len(scopes))
    profile_paging = Paging.of(visit, len(profile), field="profile_page")
    return {
        "scopes": scopes[scope_paging.window],
        "scope_paging": scope_paging,
        "profile": profile[profile_paging.window],
        "profile_paging": profile_paging,
        "status": memory.status(),
        "current_notes": len(memory.notes()),
        "bars": chart.bars(memory.activity_by_day()),
        "diagnosis": memory.doctor() if visit.text("check") else None,
    }


def notes(visit: Visit) -> Shown:
    """List the notes that hold now or at the end of a day, and those that are dated later."""
    page, day = visit.number("page", 1), visit.moment("day", "What held at the end of")
    found = visit.memory.notes(
        as_of=day and datetime.combine(day.date(), time.max, UTC),
        include_retired=bool(visit.text("retired")),
        newest_first=True,
        limit=PAGE + 1,
        offset=(page - 1) * PAGE,
    )
    later = []
    if day is None and page == 1:
        later = visit.memory.notes(as_of=_FAR_FUTURE, since=times.now(), include_retired=True)
    return {
        "notes": found[:PAGE],
        "later": list(visit.records(note.id for note in later)),  # With their flags of today.
        "page": page,
        "more": len(found) > PAGE,
    }
