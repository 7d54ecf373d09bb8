"""The network of `lossless_memory.text.classifier.model`, in torch, so that it can be fitted."""

import numpy as np
import torch
from torch import nn

from lossless_memory.text.classifier.model import REACHES
from lossless_memory.text.classifier.vectors import word_vectors

OWN_DIMENSIONS = 16


class Network(nn.Module):
    def __init__(self, labels, common, width, traits=None):
        """`traits` are a teacher's vectors of the `common` pieces, to start from."""
        super().__init__()
        self.labels, self.common = labels, common
        self.vectors = torch.from_numpy(word_vectors().of(np.arange(len(word_vectors().pieces))))
        self.own_row = torch.zeros(len(self.vectors), dtype=torch.long)
        self.own_row[common] = torch.arange(1, len(common) + 1)
        dimensions = OWN_DIMENSIONS if traits is None else traits.shape[1]
        self.own = nn.Embedding(len(common) + 1, dimensions)
        nn.init.normal_(self.own.weight, std=0.05)
        if traits is not None:
            self.own.weight.data[1:] = torch.from_numpy(traits) * 0.12
        self.read = nn.Linear(self.vectors.shape[1] + dimensions, width)
        nn.init.normal_(self.read.weight, std=0.4)
        self.convolve = nn.ModuleList(nn.Linear(3 * width, width) for _ in REACHES)
        self.pool = nn.Linear(3 * width, width)
        self.mix = nn.Linear(4 * width, width)
        self.label = nn.Linear(width, len(labels))

    def forward(self, batch, noise=0.0):
        """Return the labels' scores for each sentence, and what they were made of."""
        ids, lengths = torch.from_numpy(batch.ids), torch.from_numpy(batch.lengths)
        vectors, own_rows = self.vectors[ids], self.own_row[ids]
        if noise:
            vectors = vectors + torch.randn_like(vectors) * 0.04 * noise
            vectors = vectors * (torch.rand(len(ids), 1) > 0.06 * noise)
            own_rows = own_rows * (torch.rand(len(ids)) > 0.25 * noise)
        pieces = self.read(torch.cat([vectors, self.own(own_rows)], 1))
        for layer, sides in zip(self.convolve, batch.piece_neighbours(), strict=True):
            pieces = pieces + layer(beside(pieces, sides)).relu()
        peak = torch.segment_reduce(pieces, "max", lengths=lengths)
        mean = torch.segment_reduce(pieces, "mean", lengths=lengths)
        pooled = torch.cat([peak, mean, pieces[batch.starts]], 1)
        alone = self.pool(nn.functional.dropout(pooled, 0.2 * noise)).relu()
        around = beside(alone, batch.sentence_neighbours())
        mixed = self.mix(nn.functional.dropout(around, 0.2 * noise))
        states = alone + mixed.relu()
        return self.label(states), states

    def load(self, file):
        """Take the weights that `save` wrote, and return them."""
        with np.load(file) as stored:
            weights = {name: torch.tensor(stored[name]).float() for name in self.state_dict()}
        self.load_state_dict(weights)
        return weights

    def save(self, file):
        weights = {name: value.numpy().astype("f2") for name, value in self.state_dict().items()}
        weights["own.weight"] = np.round(weights["own.weight"] * 32) / 32  # So it compresses.
        np.savez_compressed(file, labels=self.labels, common=np.uint16(self.common), **weights)


def beside(rows, indexes):
    padded = torch.cat([rows, torch.zeros_like(rows[:1])])
    taken = padded.index_select(0, torch.from_numpy(indexes.ravel() % len(padded)))
    return taken.view(len(indexes), -1)


def loss(scores, targets, wanted):
    """Cross entropy over the labels, and again over whether the label is a wanted one."""
    sides = torch.stack([scores[:, side].logsumexp(1) for side in (wanted, ~wanted)], 1)
    shares = torch.stack([targets[:, side].sum(1) for side in (wanted, ~wanted)], 1)
    entropy = torch.nn.functional.cross_entropy
    return entropy(scores, targets, label_smoothing=0.03) + entropy(sides, shares)
