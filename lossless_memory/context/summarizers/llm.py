"""The summarizer that asks a language model."""

import re
from collections.abc import Iterator

import attrs

from lossless_memory.context.summarizers import checks
from lossless_memory.context.summarizers.checks import SummaryResult
from lossless_memory.journal.journal import Journal
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import CountTokens, Prompt, Reply, SummaryRequest

_ROLE = (
    "You write the summaries that an agent reads in place of its older conversation. State only "
    "what the source says, in its language, as plain text with no preamble. Copy names and numbers "
    f"as they are, and count nothing yourself. {DATA_RULE}"
)
_BY_DEPTH = (
    "Summarize the transcript. Keep the specifics: who said what, names, numbers, dates, paths and "
    "ids, decisions with their reasons, errors, and tasks that are still open. Turn words like "
    '"yesterday" into dates.',
    "Merge these consecutive summaries into one, in order of time. Keep decisions, results, "
    "lasting facts and open tasks, with their dates. Where something changed, give its last state. "
    "Drop the steps in between.",
    "Condense these consecutive summaries into the arc of the whole period: its goals, its turning "
    "points with their dates, what holds now, and what is still open. Drop all passing detail.",
)
_BRIEF = "Be very brief: keep only decisions, lasting facts and open tasks. Copy no passages."
_WORDS_PER_TOKEN = 0.55  # Low, since models overshoot and the default count errs high.
_CLOSING_FROM = 60  # Tokens. A shorter summary has no room to say what it leaves out.
_LONGEST_QUOTE = 200
_INSTRUCTIONS = 200  # Tokens.
_SHORTEST_PART_SUMMARY = 50  # Tokens.
_DAY_STAMP = re.compile(r"^\[[^\]\n]*\d{4}-\d\d-\d\d[^\]\n]*\] ", re.MULTILINE)


@attrs.frozen
class LlmSummarizer:
    """Raises `ChainFailed` unless a model writes a usable summary. `brief` asks for half."""

    journal: Journal
    chain: ModelChain
    count: CountTokens
    brief: bool

    def summarize(self, request: SummaryRequest) -> SummaryResult:
        if self.brief:  # A weak model summarizes its background in place of the source.
            request = attrs.evolve(request, previous=None)
        sizes: list[int] = []

        def attempt(prompt_tokens: int) -> SummaryResult:
            sizes.append(prompt_tokens)
            return self._in_parts(request, prompt_tokens)

        result = self.chain.fitted(attempt)
        if len(sizes) == 1:
            return result
        cause = (
            f"The model's window was too small, so it now reads in parts of {sizes[-1]:,} tokens. "
            "Raise its window, or lower llm.input_tokens."
        )
        attempted = {**result.attempted, "window": "error"}
        return attrs.evolve(result, attempted=attempted, errors={**result.errors, "window": cause})

    def _in_parts(self, request: SummaryRequest, prompt_tokens: int) -> SummaryResult:
        """Summarize a source that is too long for one prompt part by part, and join the results."""
        beside = _INSTRUCTIONS + self.count(f"{request.previous or ''}{request.focus or ''}")
        room = max(prompt_tokens - beside, prompt_tokens // 2)
        whole = self.count(request.text)
        if whole <= room:
            return self._ask(request)
        results = []
        for part in _parts(request.text, room, self.count):
            share = request.max_tokens * self.count(part) // whole
            tokens = min(max(share, _SHORTEST_PART_SUMMARY), room // 3)
            results.append(self._ask(attrs.evolve(request, text=part, max_tokens=tokens)))
        joined = _joined([result.text for result in results])
        if self.count(joined) > request.max_tokens:
            merging = attrs.evolve(request, text=joined, depth=request.depth + 1)
            return self._in_parts(merging, prompt_tokens)
        errors = {model: why for result in results for model, why in result.errors.items()}
        attempted = {**results[-1].attempted, **dict.fromkeys(errors, "error")}
        return SummaryResult(joined, results[-1].model, attempted=attempted, errors=errors)

    def _ask(self, request: SummaryRequest) -> SummaryResult:
        prompt = _prompt(request, brief=self.brief)

        def flaw(reply: Reply) -> str | None:
            if _copies(replies.prose(reply.text), request, prompt):
                return "copied"
            return checks.flaw(reply, request, self.count)

        answer = self.chain.ask(self.journal, prompt, reject=flaw)
        text = checks.trimmed(answer.reply, request, self.count)
        return SummaryResult(text, answer.model, attempted=answer.attempted, errors=answer.errors)


def _parts(text: str, tokens: int, count: CountTokens) -> Iterator[str]:
    """Cut a source between lines. Each part begins with the day that the one before ended on."""
    stamp = ""
    while text.strip():
        part = clip(text, tokens, count) or text[:tokens]
        line_end = part.rfind("\n") + 1
        if len(part) < len(text) and line_end > len(part) // 2:
            part = part[:line_end]
        text = text[len(part) :]
        if not _DAY_STAMP.match(part):
            part = stamp + part
        yield part
        stamp = ["", *_DAY_STAMP.findall(part)][-1]


def _joined(summaries: list[str]) -> str:
    """Return the summaries as one, with one closing line for all that they leave out."""
    halves = [summary.partition(checks.CLOSING) for summary in summaries]
    body = "\n".join(text.strip() for text, _, _ in halves)
    topics = "; ".join(topics.strip(" .") for _, _, topics in halves if topics)
    return f"{body}\n{checks.CLOSING} {topics}" if topics else body


def _prompt(request: SummaryRequest, *, brief: bool) -> Prompt:
    """Return the prompt. The task follows the source, where a small model still heeds it."""
    words = max(3, int(request.max_tokens * _WORDS_PER_TOKEN / (2 if brief else 1)))
    data = [fenced("summaries" if request.depth else "transcript", request.text)]
    task = [_BY_DEPTH[min(request.depth, len(_BY_DEPTH) - 1)]]
    if brief:
        task.append(_BRIEF)
    if request.previous:
        data.insert(0, fenced("earlier summary", request.previous))
        task.append("The earlier summary is background: do not repeat it.")
    if request.focus:
        data.append(fenced("focus", request.focus))
        task.append("Give most room to what bears on the focus.")
    task.append(f"Write at most {words} words.")
    if request.max_tokens >= _CLOSING_FROM:
        task.append(
            f'End with one line, "{checks.CLOSING} ...", that lists the topics you left out.'
        )
    text = "\n\n".join([*data, " ".join(task)])
    return Prompt(
        system=_ROLE, text=text, max_tokens=checks.longest_reply(request), purpose="summary"
    )


def _copies(text: str, request: SummaryRequest, prompt: Prompt) -> bool:
    """Tell whether a reply is a passage of its prompt, or mostly the summary before."""
    if len(text) <= _LONGEST_QUOTE:
        return False
    if not request.text.replace(text, "").strip():
        return False  # Summaries that all say the same are rightly condensed into one of them.
    return (
        prompt.system in text
        or text in f"{prompt.system}\n{prompt.text}"
        or _repeats(text, request.previous)
    )


def _repeats(text: str, previous: str | None) -> bool:
    return 2 * sum(len(line) for line in text.split("\n") if line in (previous or "")) > len(text)
