"""Noticing that a server cut a prompt to its window without an error, as Ollama does."""

import math

from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.models.llm.failures import PromptTooLong
from lossless_memory.protocols import Prompt, Reply

_SMALLEST_WINDOW = 1_000
_NEAR = 8  # Tokens. A server keeps a few for itself.
_MOST_OVERCOUNT = 4  # No tokenizer needs fewer than a quarter of the tokens that we estimate.


def size(prompt: Prompt) -> int:
    """Return the estimated tokens of a prompt."""
    return estimate_tokens(prompt.system) + estimate_tokens(prompt.text)


class WindowWatch:
    """Compares each prompt with the number of tokens that one model says it read."""

    def __init__(self) -> None:
        self._most_read = 0

    def check(self, prompt: Prompt, reply: Reply) -> None:
        """Raise `PromptTooLong` if the reply was written from only a part of the prompt."""
        read = reply.input_tokens or 0
        self._most_read = max(self._most_read, read)
        if read < _SMALLEST_WINDOW:
            return
        sent = size(prompt)
        fewest = max(len(prompt.text.split()), sent // _MOST_OVERCOUNT)
        # A small cut hides in the estimate's error, but leaves a count that is a window's size.
        fills_window = _is_window_size(read) and self._most_read <= read + _NEAR
        if read < fewest or (fills_window and read < sent):
            detail = f"the server read only {read:,} of about {sent:,} tokens; raise its window"
            raise PromptTooLong(detail, window=read)


def _is_window_size(tokens: int) -> bool:
    power_of_two = 2 ** round(math.log2(tokens))
    return bool(abs(tokens - power_of_two) <= _NEAR)
