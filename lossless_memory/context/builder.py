"""The steps of `Conversation.context`."""

from functools import partial

import attrs

from lossless_memory import tracing
from lossless_memory.context import snapshots
from lossless_memory.context.afresh import start_afresh
from lossless_memory.context.call import Built, ContextCall
from lossless_memory.context.compaction.background import Background
from lossless_memory.context.compaction.compactor import Compaction, Compactor, joined
from lossless_memory.context.compaction.summary_writer import worst
from lossless_memory.context.extend import extend
from lossless_memory.context.prompt.render import total
from lossless_memory.context.recent import Sent
from lossless_memory.context.request import ContextRequest, with_profile
from lossless_memory.context.result import Context
from lossless_memory.errors import StoreError


def build_context(compactor: Compactor, background: Background, request: ContextRequest) -> Context:
    """Extend the last context if that fits, or else start afresh. Then note what was sent."""
    with tracing.span("context", budget=request.budget) as span:
        call = ContextCall(compactor, request)
        built = extend(call) or start_afresh(call)
        failures, errors = Compaction(), dict[str, str]()
        if not request.dry_run:
            failures = _summarize_later(call, built, background)
            errors = _record(call, built)
        context = _report(call, built, failures, errors)
        span.update(tokens=context.tokens, messages=len(context.messages))
        span["recalled"] = len(context.recalled)
        return context


def _summarize_later(call: ContextCall, built: Built, background: Background) -> Compaction:
    """In background mode, start the model's work that is due, and return what has failed."""
    if not call.summarizes_later:
        return Compaction()
    request, draft = call.request, built.draft
    key = call.journal.scope, request.conversation
    failures = background.take_failures(key)
    room = request.budget - draft.opening_tokens
    is_crowded = total(draft.history) > room * call.compactor.config.threshold
    if request.compact and (built.compaction.summaries or is_crowded):
        job = partial(call.compactor.catch_up, with_profile(call.services, request))
        background.submit(key, job)
    return failures


def _record(call: ContextCall, built: Built) -> dict[str, str]:
    """Note what the reply will be made with, and return the error if that fails.

    The snapshot is stored at once if the reply may think, or if another process may store the
    reply. Otherwise it waits, and shares the reply's commit.
    """
    request, draft = call.request, built.draft
    may_think = draft.thinks or request.renderer.format.binds_thinking
    at_once = may_think or call.journal.has_other_writers
    base = (built.base.draft, built.base.snapshot) if built.base else None
    checked_at = call.started if built.is_up_to_date else None
    with call.journal.read(refresh=False) as view:
        id, new = snapshots.account_for(view, draft, built.position, base, call.journal.now())
        sent = Sent(draft, id, built.position, call.forgotten, checked_at)
        call.recent.keep(request.conversation, sent, built.base)
        call.recent.defer(request, None if at_once else new)
    if new and at_once:
        try:
            call.journal.commit(lambda _: [new])
        except StoreError as error:
            lost = "reply's thinking" if may_think else "prompt cache"
            return {"snapshot": f"The next request may lose the {lost}: {error}"}
    return {}


def _report(
    call: ContextCall, built: Built, failures: Compaction, errors: dict[str, str]
) -> Context:
    """Return the draft's context, with what was recalled, left out, tried and failed."""
    context, compaction = built.draft.context(), joined(built.compaction, failures)
    attempted = dict(compaction.attempted)
    errors = {**context.errors, **compaction.errors, **errors}
    if built.choice:
        for found in call.selector.evidence.searches:
            attempted = worst(attempted, found.attempted)
            errors |= found.errors
    if built.draft.request.profile_warning:
        errors["profile"] = built.draft.request.profile_warning
    block = call.own_block(built.draft)
    return attrs.evolve(
        context,
        recalled=tuple(sorted(block.hits, key=lambda hit: -hit.score)) if block else (),
        left_out=tuple(built.choice.left_out) if built.choice else (),
        attempted=attempted,
        errors=errors,
    )
