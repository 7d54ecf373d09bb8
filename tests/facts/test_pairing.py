import numpy as np
import pytest

from lossless_memory.facts.statements import pairing


@pytest.mark.parametrize("width", [1, 31, 4_097, 9_000, 300_011])
@pytest.mark.parametrize("distinct", [2, 50, 100_000])
def test_the_shortlist_is_what_a_whole_sort_gives(width, distinct):
    values = np.random.default_rng(width).integers(distinct, size=(3, width), dtype=np.int32)
    by_sort = values.argsort(axis=1, kind="stable")[:, -32:]
    assert np.array_equal(np.sort(pairing._highest(values, 32)), np.sort(by_sort))
