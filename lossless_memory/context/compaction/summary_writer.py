"""Turn a run of turns or summaries into one `Summary` record."""

from collections.abc import Iterator, Mapping, Sequence

from lossless_memory.context.compaction.backlog import Run
from lossless_memory.context.prompt import excerpts
from lossless_memory.context.prompt.fitting import Limits
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.summarizers.fallback import FallbackSummarizer
from lossless_memory.history import markup
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.protocols import SummaryRequest

_FAILURES_IN_A_ROW = 2
_BACKGROUND_TOKENS = 150
_TASK_TOKENS = 300
_SKIMMED_TOKENS = 100


class SummaryWriter:
    """Writes the summaries of one job, and records which summarizers it tried.

    It stops asking a model that keeps failing, so that an outage costs one job two waits.
    """

    def __init__(
        self, summarizer: FallbackSummarizer, *, use_model: bool, focus: str | None = None
    ) -> None:
        self.saved: list[Summary] = []
        self.attempted: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self._summarizer = summarizer
        self._focus = focus
        self._failures_left = _FAILURES_IN_A_ROW if use_model and summarizer.models else 0

    @property
    def uses_model(self) -> bool:
        return self._failures_left > 0

    def write(
        self,
        sources: Sequence[RenderedItem],
        context: ContextRequest,
        limits: Limits,
        unused: int,
        before: Sequence[Message] = (),
        task: Message | None = None,
    ) -> Summary:
        """Return a summary, not yet committed, that costs less than its sources.

        A model also sees an extract of the messages `before`. It is not shown the summary before:
        that would chain each summary to all earlier ones, and one `forget` would erase them all.
        `task` is the request that a tool loop works on, which tells a model what matters in it.
        """
        count, depth = context.renderer.count, max(item.depth for item in sources) + 1
        before = before if self.uses_model and not depth else ()
        task = task if self.uses_model and not self._focus else None
        request = SummaryRequest(
            text=_source_text(sources, limits.leaf, context.renderer),
            max_tokens=limits.summary_tokens(sources, unused),
            depth=depth,
            previous=self._extract(before, limits, context.renderer) if before else None,
            focus=clip(task.text, _TASK_TOKENS, count) if task else self._focus,
        )
        result = self._summarizer.summarize(request, use_model=self.uses_model)
        if self.uses_model:
            self._failures_left = (
                self._failures_left - 1 if result.needs_repair else _FAILURES_IN_A_ROW
            )
        self.errors |= result.errors
        self.attempted = worst(self.attempted, result.attempted)
        records = [record for item in sources for record in item.records]
        seen = [] if result.model == self._summarizer.extractive.name else list(before)
        if task and task not in seen:
            seen.append(task)
        room = total(sources) - limits.stub - 1
        return Summary(
            conversation=context.conversation,
            text=clip(result.text, room, lambda text: count(markup.escape(text)))
            or markup.ELLIPSIS,
            sources=tuple(record.id for record in records),
            depth=request.depth,
            since=min(r.since if isinstance(r, Summary) else r.at for r in records),
            at=max(record.at for record in records),
            messages=sum(r.messages if isinstance(r, Summary) else 1 for r in records),
            budget=context.budget,
            model=str(result.model),
            needs_repair=result.needs_repair,
            background=tuple(message.id for message in seen),
        )

    def skim(self, run: Run, context: ContextRequest) -> Summary:
        """Return a leaf, not yet committed, that is extracted from a sample of its messages."""
        text = _source_text(context.renderer.items(run.sample), _SKIMMED_TOKENS, context.renderer)
        request = SummaryRequest(text=text, max_tokens=_SKIMMED_TOKENS)
        result = self._summarizer.summarize(request, use_model=False)
        self.attempted = worst(self.attempted, result.attempted)
        return Summary(
            conversation=context.conversation,
            text=result.text,
            sources=run.ids,
            depth=0,
            since=run.since,
            at=run.until,
            messages=len(run.ids),
            budget=context.budget,
            model=str(result.model),
            needs_repair=result.needs_repair,
        )

    def _extract(self, messages: Sequence[Message], limits: Limits, renderer: Renderer) -> str:
        text = _source_text(renderer.items(messages), limits.leaf, renderer)
        request = SummaryRequest(text=text, max_tokens=_BACKGROUND_TOKENS)
        return self._summarizer.extractive.summarize(request)


def worst(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Merge two `attempted` reports, so that one failure among many calls still shows."""
    return {**earlier, **later, **{name: how for name, how in earlier.items() if how != "ok"}}


def _source_text(sources: Sequence[RenderedItem], most: int, renderer: Renderer) -> str:
    return "\n".join(_lines(sources, most, renderer)).strip()


def _lines(sources: Sequence[RenderedItem], most: int, renderer: Renderer) -> Iterator[str]:
    day = None
    for item in sources:
        if item.summary:
            yield f"{item.summary.text}\n"
        for message in item.originals:
            text, at = message.text, renderer.local(message.at)
            if item.whole > most:
                text = excerpts.shorten(text, most // len(item.records), renderer.count)
            stamp = f"[{at:%Y-%m-%d %H:%M}] " if at.date() != day else ""
            day = at.date()
            yield f"{stamp}{markup.indent(f'{message.speaker}: {text}')}"
