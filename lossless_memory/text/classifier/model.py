"""A convolutional network over word vectors, which reads each sentence with its neighbours."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from lossless_memory.text.classifier import sentences
from lossless_memory.text.classifier.vectors import word_vectors

Floats = NDArray[np.float32]
Ints = NDArray[np.intp]

REACHES = (1, 2, 4)
"""How many pieces to each side each convolution looks."""

_SIDES = np.array([0, -1, 1])
_MOST_PIECES = 128
_BATCH = 64  # Texts.


class Sentence(NamedTuple):
    """A sentence, its place in its text, and each label's probability."""

    text: str
    start: int
    end: int
    labels: Mapping[str, float]

    @property
    def label(self) -> str:
        """The likeliest label."""
        return max(self.labels, key=self.labels.__getitem__)

    def chance(self, *labels: str) -> float:
        """Return the probability that one of these labels is the right one."""
        return sum(map(self.labels.__getitem__, labels))


class Batch(NamedTuple):
    """The pieces of several texts' sentences, end to end, and who is next to whom.

    An index of -1 stands for a neighbour that is not there.
    """

    ids: Ints
    starts: Ints
    lengths: Ints
    counts: Ints
    """How many sentences each text has."""

    @classmethod
    def of(cls, texts: Sequence[Sequence[Sequence[int]]]) -> "Batch":
        """Lay out texts, each given as its sentences' piece ids."""
        rows = [ids[:_MOST_PIECES] for text in texts for ids in text]
        lengths = np.array([len(ids) for ids in rows], np.intp)
        ids = np.fromiter(chain.from_iterable(rows), np.intp)
        counts = np.array([len(text) for text in texts], np.intp)
        return cls(ids, lengths.cumsum() - lengths, lengths, counts)

    def piece_neighbours(self) -> Ints:
        """Return, for each of `REACHES`, a row for each piece: itself, and one to each side."""
        offsets = np.multiply.outer(REACHES, _SIDES)
        return _neighbours(self.lengths, offsets[:, None])

    def sentence_neighbours(self) -> Ints:
        """Return a row for each sentence: itself, one to each side, and its text's first one."""
        first = np.repeat(self.counts.cumsum() - self.counts, self.counts)
        opening = np.where(first < np.arange(len(first)), first, -1)
        return np.concatenate([_neighbours(self.counts, _SIDES), opening[:, None]], axis=1)


class Classifier:
    """One fitted model. Threads may share it."""

    def __init__(self, file: Path) -> None:
        with np.load(file) as stored:
            arrays = dict(stored)
        self.labels: tuple[str, ...] = tuple(arrays.pop("labels").tolist())
        # Common pieces have a second vector, learned for this job. The rest share row 0.
        common = arrays.pop("common")
        self._own_row = np.zeros(len(word_vectors().pieces), np.intp)
        self._own_row[common] = np.arange(1, len(common) + 1)
        self._own = arrays.pop("own.weight")
        weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        layers = {name.rpartition(".")[0] for name in weights}
        self._layers = {
            name: (
                numkong.dots_pack(weights[f"{name}.weight"], dtype="float32"),
                weights[f"{name}.bias"],
            )
            for name in layers
        }

    def classify(self, texts: Iterable[str]) -> list[list[Sentence]]:
        """Return the sentences of each text. Many texts in one call are quicker."""
        return self.classify_spans((text, list(sentences.split(text))) for text in texts)

    def classify_spans(
        self, texts: Iterable[tuple[str, Sequence[tuple[int, int]]]]
    ) -> list[list[Sentence]]:
        """Like `classify`, for texts that come with the spans to take as their sentences."""
        found: list[list[Sentence]] = []
        remaining, ids = iter(texts), word_vectors().ids
        while batch := list(islice(remaining, _BATCH)):
            pieces = [[ids(text[start:end]) for start, end in spans] for text, spans in batch]
            rows = self._probabilities(Batch.of(pieces)).tolist() if any(pieces) else []
            labels = (dict(zip(self.labels, row, strict=True)) for row in rows)
            for text, spans in batch:
                found.append([Sentence(text[a:b], a, b, next(labels)) for a, b in spans])
        return found

    def _probabilities(self, batch: Batch) -> Floats:
        own = self._own[self._own_row[batch.ids]]
        pieces = self._layer("read", np.hstack([word_vectors().of(batch.ids), own]))
        for n, sides in enumerate(batch.piece_neighbours()):
            pieces = pieces + _relu(self._layer(f"convolve.{n}", _beside(pieces, sides)))
        peak = np.maximum.reduceat(pieces, batch.starts)
        mean = np.add.reduceat(pieces, batch.starts)
        mean /= batch.lengths[:, None]
        alone = _relu(self._layer("pool", np.hstack([peak, mean, pieces[batch.starts]])))
        around = _beside(alone, batch.sentence_neighbours())
        scores = self._layer("label", alone + _relu(self._layer("mix", around)))
        odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _layer(self, name: str, inputs: Floats) -> Floats:
        weight, bias = self._layers[name]
        # Unlike numpy's product, this wakes no BLAS threads, which spin on a busy machine.
        products = numkong.dots_packed(inputs, weight)
        outputs: Floats = np.asarray(products, np.float32) + bias
        return outputs


@functools.cache
def classifier(job: str) -> Classifier:
    """Return the model that `training.classifiers` fitted for a job, loading it on first use."""
    return Classifier(file_of(job))


def file_of(job: str) -> Path:
    return Path(__file__).with_name(f"{job}.npz")


def _neighbours(sizes: Ints, offsets: Ints) -> Ints:
    """Return the indexes at `offsets` from each item of consecutive groups, or -1 outside them."""
    stops = sizes.cumsum().repeat(sizes)[:, None]
    starts = stops - sizes.repeat(sizes)[:, None]
    others = np.arange(len(stops))[:, None] + offsets
    return np.where((others >= starts) & (others < stops), others, -1)


def _beside(rows: Floats, indexes: Ints) -> Floats:
    """Put the rows that each row of `indexes` names side by side, with zeros for -1."""
    padded = np.concatenate([rows, np.zeros((1, rows.shape[1]), np.float32)])
    return padded.take(indexes, axis=0).reshape(len(indexes), -1)


def _relu(values: Floats) -> Floats:
    return np.maximum(values, 0)
