"""Recall in languages other than English, where the embedder may or may not understand the text.

The ranker's weights for shared words were fitted on English, with its stemmer and stop words.
Elsewhere a shared word says less, so it counts less where the embedder can be relied on.
"""

from collections.abc import Sequence
from contextlib import suppress

from lossless_memory.errors import ModelError
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.text import languages

_UNRELATED = "The invoice for the new server was paid by bank transfer."
_UNDERSTOOD = 0.5  # The default embedder reaches 0.2 at most, and a multilingual one 0.9 at least.
_WORD_WEIGHT = 0.6  # From 0.5 to 0.7 does about as well in benchmarks/quality/languages.py.
_NOTICEABLE_SHARE, _FEWEST_TEXTS = 0.2, 3
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class LanguageCheck:
    """Finds out, once for each language, whether the embedder understands it."""

    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder
        self._known = {languages.ENGLISH: True}

    def understands(self, language: str) -> bool:
        """Tell whether a sentence lies near its English translation. It may call the embedder."""
        if language not in self._known:
            texts = [languages.LANGUAGES[language].sample, languages.SAMPLE, _UNRELATED]
            foreign, english, unrelated = self._embedder.embed(texts)
            # Relative to the English pair, since some models put all texts close together.
            gain, most = (vector @ (english - unrelated) for vector in (foreign, english))
            self._known[language] = bool(gain > _UNDERSTOOD * most)
        return self._known[language]

    def word_weight(self, query: str) -> float:
        """Return the factor on a query's word matches in hybrid search."""
        language = languages.guess(query)
        with suppress(ModelError):  # Then the vector retriever fails too, and says why.
            if language != languages.ENGLISH and self.understands(language):
                return _WORD_WEIGHT
        return 1.0

    def problems(self, texts: Sequence[str]) -> list[str]:
        """Return a problem for each common language of these texts that the embedder lacks."""
        shares = languages.shares(texts) if len(texts) >= _FEWEST_TEXTS else {}
        return [
            f"About {share:.0%} of the scope's latest text is in {language.title()}, which the "
            f"embedder {self._embedder.space.name} does not seem to understand. Set "
            f'embedder.provider = "sentence-transformers" and embedder.model = "{_MULTILINGUAL}", '
            "or name another multilingual model."
            for language, share in shares.items()
            if share >= _NOTICEABLE_SHARE and not self.understands(language)
        ]
