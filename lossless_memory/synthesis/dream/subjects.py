"""Tell notes that have nothing to do with each other, whatever a model says of them.

Asked which note is outdated, a small model names one even if none is: a new job retires an allergy.
"""

import logging
from typing import TYPE_CHECKING

from lossless_memory.config import EmbedderConfig
from lossless_memory.errors import ModelError
from lossless_memory.protocols import Embedder
from lossless_memory.synthesis import citations

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Each embedder has a scale of its own. On the default one's, a person's unrelated facts had a
# cosine of 0.03 to 0.23, and a fact and its change 0.26 to 0.86.
_LEAST_COSINE = {f"onnx:{EmbedderConfig().model}": 0.25}

_log = logging.getLogger(__name__)


class Subjects:
    """Compares texts. Without an embedder whose scale is known, any two may be related."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder if embedder and embedder.name in _LEAST_COSINE else None
        self._seen: dict[str, tuple[frozenset[str], NDArray[np.float32]]] = {}

    def related(self, one: str, other: str) -> bool:
        """Tell whether two texts share a word, or are near in meaning."""
        if not (embedder := self._embedder):
            return True
        try:
            for text in {one, other} - self._seen.keys():
                self._seen[text] = citations.words(text) - {"user"}, embedder.embed([text])[0]
        except ModelError as error:
            _log.warning("The dream goes on without comparing the notes' subjects. %s", error)
            self._embedder = None
            return True
        (words, vector), (other_words, other_vector) = self._seen[one], self._seen[other]
        return bool(words & other_words or vector @ other_vector >= _LEAST_COSINE[embedder.name])
