"""The sender's name with which a group chat's relay begins a message: "Ana: ..." or "<Ana> ..."."""

import functools

import numpy as np
from numpy.typing import NDArray

from lossless_memory.text import english
from lossless_memory.text.classifier.vectors import word_vectors
from lossless_memory.text.patterns import lazy_re

_NAME = r"[A-ZÀ-Þ][^\W\d_]{1,20}(?: [A-ZÀ-Þ][^\W\d_]{1,20})?"
_PREFIX = lazy_re(rf"(?m)^(?:<({_NAME})>|({_NAME}):) (?=[^\"“])")
_SOME_NAMES = "anna john sarah david ahmed carlos emma chen olga sam"
_SOME_HEADINGS = "note question example translate update error prompt summary text reminder"


def named_sender(text: str) -> tuple[str | None, int]:
    """Return the name that a text begins with, if any, and where the sender's own words start.

    "Homework: ..." names nobody, and a text with several such lines is a pasted transcript.
    """
    prefix = _PREFIX.match(text)
    if not prefix or _PREFIX.search(text, prefix.end()):
        return None, 0
    name = prefix[1] or prefix[2]
    is_name = name.lower() not in english.STOP_WORDS and _mean(name) @ _towards_names() > 0
    return (name, prefix.end()) if is_name else (None, 0)


@functools.cache
def _towards_names() -> NDArray[np.float32]:
    return _mean(_SOME_NAMES) - _mean(_SOME_HEADINGS)


def _mean(words: str) -> NDArray[np.float32]:
    vectors = word_vectors()
    mean: NDArray[np.float32] = vectors.of(np.array(vectors.ids(words))).mean(axis=0)
    return mean
