"""Having a model answer a question from a context, and judge that answer."""

import re

from lossless_memory.context.result import Context
from lossless_memory.journal.journal import Journal
from lossless_memory.messages import content
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import Prompt, Reply

_ANSWERING = (
    "Answer the user's question briefly, from what is remembered of earlier conversations. "
    f"If that does not hold the answer, say so. {DATA_RULE}"
)
_JUDGING = (
    "Compare a given answer with the expected one. Reply with the one word CORRECT if it says "
    f"the same in substance, and otherwise with the one word INCORRECT. {DATA_RULE}"
)
# "Correct answer: Porto, so INCORRECT" only begins like a verdict.
_VERDICT = re.compile(r"\W*(incorrect|correct(?! answer|.*\bincorrect\b))\b", re.I | re.DOTALL)


def answer(chain: ModelChain, journal: Journal, context: Context, question: str) -> str:
    remembered = "\n\n".join(map(content.readable, context.messages))
    text = f"{fenced('remembered', remembered)}\n\nQuestion: {question}"
    prompt = Prompt(system=_ANSWERING, text=text, max_tokens=500, purpose="answer")
    return replies.prose(chain.ask(journal, prompt).reply.text)


def is_correct(
    chain: ModelChain, journal: Journal, question: str, expected: str, given: str
) -> bool:
    """Ask for a verdict. A reply without one is a failure of the model, and not a wrong answer."""
    parts = fenced("question", question), fenced("expected", expected), fenced("given", given)
    prompt = Prompt(system=_JUDGING, text="\n".join(parts), max_tokens=200, purpose="judge")
    reply = chain.ask(journal, prompt, reject=_without_verdict).reply
    return _verdict(reply) == "correct"


def _verdict(reply: Reply) -> str | None:
    found = _VERDICT.match(replies.prose(reply.text))
    return found[1].lower() if found else None


def _without_verdict(reply: Reply) -> str | None:
    return None if _verdict(reply) else "no verdict"
