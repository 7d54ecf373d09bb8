"""Distil a vector for each word piece from all-MiniLM-L6-v2, for every classifier to share.

    python -m training.word_vectors

Fit every model again afterwards: each depends on the very vectors that it was fitted on.
"""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from lossless_memory.text.classifier import vectors

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXTRA_WORDS = Path(__file__).parent / "text/words.txt"


def main():
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    known = tokenizer.get_vocab()
    pieces = {
        piece: [id]
        for piece, id in sorted(known.items(), key=lambda pair: pair[1])
        if piece == vectors.UNKNOWN or is_useful(piece)
    }
    # The model knows "sertraline" as a whole, though none of its three pieces says much.
    for word in EXTRA_WORDS.read_text("utf-8").split():
        pieces.setdefault(word, tokenizer.encode(word, add_special_tokens=False))
    rows = [[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id] for ids in pieces.values()]
    reduced = principal_components(embed(model, rows))
    np.savez_compressed(
        vectors.FILE,
        pieces=np.frombuffer("\n".join(pieces).encode(), np.uint8),
        vectors=np.round(reduced * vectors.SCALE).clip(-127, 127).astype(np.int8),
    )


def is_useful(piece):
    """Leave out special tokens and letters of other scripts, which all become the unknown piece."""
    special = piece.startswith("[") and len(piece) > 1
    return not special and (piece.isascii() or piece in "£€°’“”–—…")


@torch.inference_mode()
def embed(model, rows):
    found = torch.zeros(len(rows), model.config.hidden_size)
    for length in set(map(len, rows)):
        alike = torch.tensor([n for n, row in enumerate(rows) if len(row) == length])
        for batch in alike.split(512):
            found[batch] = model(torch.tensor([rows[n] for n in batch])).last_hidden_state.mean(1)
    return torch.nn.functional.normalize(found).numpy()


def principal_components(found):
    """Return unit vectors along the main axes, half whitened so that no axis dominates."""
    centred = found - found.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    reduced = centred @ axes[:, -vectors.DIMENSIONS :] / variances[-vectors.DIMENSIONS :] ** 0.25
    return reduced / np.linalg.norm(reduced, axis=1, keepdims=True)


if __name__ == "__main__":
    main()
