"""The summarizer that asks a language model."""

import attrs

from lossless_memory.context.summarizers import checks
from lossless_memory.context.summarizers.checks import SummaryResult
from lossless_memory.journal.journal import Journal
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import CountTokens, Prompt, Reply, SummaryRequest

_ROLE = (
    "You write the summaries that an agent reads in place of its older conversation. State only "
    f"what the source says, in its language, as plain text with no preamble. {DATA_RULE}"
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


@attrs.frozen
class LlmSummarizer:
    """Raises `ChainFailed` unless a model writes a usable summary. `brief` asks for half."""

    journal: Journal
    chain: ModelChain
    count: CountTokens
    brief: bool

    def summarize(self, request: SummaryRequest) -> SummaryResult:
        # A weak model summarizes its background in place of the source.
        asked = attrs.evolve(request, previous=None) if self.brief else request
        prompt = _prompt(asked, brief=self.brief)

        def flaw(reply: Reply) -> str | None:
            copied = _copies(replies.prose(reply.text), asked, prompt)
            return "echo" if copied else checks.flaw(reply, asked, self.count)

        answer = self.chain.ask(self.journal, prompt, reject=flaw)
        text = checks.trimmed(answer.reply, request, self.count)
        return SummaryResult(text, answer.model, attempted=answer.attempted, errors=answer.errors)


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
