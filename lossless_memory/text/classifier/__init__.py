"""Small fitted models that label sentences. `training/` has their text and the script."""

from lossless_memory.text.classifier.model import Sentence, classifier

__all__ = ["Sentence", "classifier"]
