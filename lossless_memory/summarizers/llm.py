"""What a model is asked when it summarizes."""

from lossless_memory.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import Prompt, SummaryRequest

CLOSING = "Expand for:"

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
_AGGRESSIVE = "Be very brief: keep only decisions, lasting facts and open tasks. Copy no passages."
_WORDS_PER_TOKEN = 0.55  # Low, since models overshoot and the default count errs high.
_CLOSING_FROM = 60  # Tokens. A shorter summary has no room to say what it leaves out.


def prompt_for(request: SummaryRequest, *, aggressive: bool) -> Prompt:
    """Return the prompt. The task follows the source, where a small model still heeds it."""
    words = max(3, int(request.max_tokens * _WORDS_PER_TOKEN / (2 if aggressive else 1)))
    data = [fenced("summaries" if request.depth else "transcript", request.text)]
    task = [_BY_DEPTH[min(request.depth, len(_BY_DEPTH) - 1)]]
    if aggressive:
        task.append(_AGGRESSIVE)
    if request.previous:
        data.insert(0, fenced("earlier summary", request.previous))
        task.append("The earlier summary is background: do not repeat it.")
    if request.focus:
        data.append(fenced("focus", request.focus))
        task.append("Give most room to what bears on the focus.")
    task.append(f"Write at most {words} words.")
    if request.max_tokens >= _CLOSING_FROM:
        task.append(f'End with one line, "{CLOSING} ...", that lists the topics you left out.')
    text = "\n\n".join([*data, " ".join(task)])
    return Prompt(system=_ROLE, text=text, max_tokens=leeway(request), purpose="summary")


def leeway(request: SummaryRequest) -> int:
    """Return the length up to which a reply is trimmed to its target, not thrown away."""
    return request.max_tokens * 3 // 2 + 48
