import numpy as np

from lossless_memory.recall.index import vectors


def test_the_quick_scan_finds_the_nearest_allowed_vectors():
    random = np.random.default_rng(0)
    made = random.standard_normal((20_000, 384), np.float32)
    held = vectors.Vectors(384)
    held.resize(len(made))
    held.put(np.arange(len(made)), *vectors.quantise(made), np.ones(len(made), int))
    allowed = np.arange(len(made)) % 2 == 0
    for row in (0, 778, 19_998):
        query = made[row] + made[row + 1] + random.standard_normal(384)
        found = vectors.VectorScan(held, query).nearest(allowed, 5)
        assert row in found
        assert allowed[found].all()
