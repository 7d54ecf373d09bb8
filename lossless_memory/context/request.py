"""What a caller asks of `context`, checked."""

import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import attrs

from lossless_memory.context.prompt.render import Renderer
from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import InvalidInput
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.profile import lacking, ranked_entries
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages import formats
from lossless_memory.recall.request import OPTIONS, RecallRequest, read_request
from lossless_memory.text import times, validation

_PROFILE_SHARE = 0.45
_MOST_PROFILE_TOKENS = 3_600


@attrs.frozen
class SearchOptions:
    """A caller's `recall=`. `k`, `budget` and `min_score` are None unless they were given."""

    request: RecallRequest = attrs.field(factory=lambda: read_request(""))
    k: int | None = None
    budget: int | None = None
    min_score: float | None = None

    @classmethod
    def of(cls, options: object) -> "SearchOptions":
        """Check the options, so that a mistake shows even if no search follows."""
        if options is None:
            return cls()
        if not isinstance(options, Mapping):
            raise InvalidInput(
                'recall must be a dict of the arguments of recall, such as {"k": 5}, '
                f"not {validation.brief(options)}."
            )
        for key in options:
            validation.choice(key, "key of recall", OPTIONS)
        given = {key: value for key, value in options.items() if value is not None}
        request = read_request("", **given)
        return cls(request, given.get("k"), request.budget, given.get("min_score"))

    @property
    def as_of(self) -> datetime | None:
        return self.request.filters.as_of


@attrs.frozen
class ContextRequest:
    """This conversation, in this many tokens, in this shape."""

    conversation: str
    budget: int
    renderer: Renderer
    query: str | bool = False
    """A text to recall for, or True for the open request."""
    search: SearchOptions = attrs.field(factory=SearchOptions)
    system: str | None = None
    profile: Sequence[ProfileEntry] = ()
    """The weightiest entry first. It is empty until `with_profile` loads it."""
    profile_warning: str | None = None
    """What was still unread when the profile was loaded. Such a context is never extended."""
    profile_tokens: int = 0
    shared_scopes: tuple[str, ...] = ()
    shared_notes: Sequence[Note] = ()
    """The pinned notes of the `shared_scopes`."""
    share: float = 1.0
    """The part of its room that history may take before it is compacted."""
    merge: bool = True
    """Whether our own text joins the user's messages beside it."""
    compact: bool = True
    """Whether to wait for a model's summaries."""
    dry_run: bool = False

    @cached_property
    def options(self) -> str:
        """A fingerprint of what must stay the same for one context to extend another."""
        shape = self.budget, self.renderer.format.name, str(self.renderer.zone), self.merge
        parts = self.system, self.profile_tokens, bool(self.query), self.search, self.shared_scopes
        return _fingerprint(shape, parts, self.profile_warning)

    @property
    def wants_memories(self) -> bool:
        return bool(self.query or self.profile_tokens)

    def asked(self, open_request: str | None) -> str:
        """Return a fingerprint of the query, and of the message that it is asked for."""
        return _fingerprint(open_request, self.query)


def read_context_request(
    services: ScopeServices,
    conversation: str,
    budget: int,
    *,
    query: str | bool | None = None,
    recall: Mapping[str, Any] | None = None,
    profile: bool | int = False,
    system: str | None = None,
    format: formats.Format = "openai",
    compact: bool = True,
    dry_run: bool = False,
    timezone: str | None = None,
    merge: bool = True,
) -> ContextRequest:
    """Check the arguments of `Conversation.context`, and load the shared scopes' pinned notes."""
    budget = validation.integer(budget, "budget", least=0)
    zone = times.zone(services.config.recall.timezone if timezone is None else timezone)
    scope, shared = services.journal.scope, services.shared
    search, profile_tokens = SearchOptions.of(recall), _profile_tokens(profile, budget)
    return ContextRequest(
        conversation,
        budget,
        Renderer(formats.named(format), services.count, scope, bool(shared), zone),
        query=query if isinstance(query, bool) else _unless_blank(query, "query") or False,
        search=search,
        system=_unless_blank(system, "system"),
        profile_tokens=profile_tokens,
        shared_scopes=tuple(journal.scope for journal in shared),
        shared_notes=[note for journal in shared for note in _pinned(journal)],
        merge=bool(merge),
        compact=compact and not dry_run,
        dry_run=bool(dry_run),
    )


def with_profile(services: ScopeServices, request: ContextRequest) -> ContextRequest:
    """Load the ranked profile, which a context that only extends the last one does not need."""
    if not request.profile_tokens:
        return request
    lacks = lacking(services.journal)
    entries = ranked_entries(services.journal, services.shared, request.profile_tokens)
    as_of = request.search.as_of
    if as_of:
        entries = [entry for entry in entries if entry.at <= as_of]
    return attrs.evolve(request, profile=entries, profile_warning=lacks)


def _profile_tokens(profile: object, budget: int) -> int:
    if profile is True:
        return min(int(budget * _PROFILE_SHARE), _MOST_PROFILE_TOKENS)
    if profile is False or profile is None:
        return 0
    return validation.integer(profile, "profile", least=0)


def _pinned(journal: Journal) -> list[Note]:
    with journal.read() as view:
        return Facts(view, journal.now()).pinned_notes()


def _unless_blank(value: object, what: str) -> str | None:
    text = "" if value is None else validation.text(value, what, blank=True)
    return text if text.strip() else None


def _fingerprint(*values: object) -> str:
    return f"{zlib.crc32(ascii(values).encode()):08x}"
