"""Giving repeats of the same words one place among the hits."""

from typing import NamedTuple

import numpy as np

from lossless_memory.recall.index import traits
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.search import Search

_SELF_CONTAINED = 4  # Words. A shorter text, such as "Yes.", means something else each time.


class Copies(NamedTuple):
    """For each of some passages: the copy to show, how many there are, and the latest copy."""

    shown: Ints
    counts: Ints
    latest: Ints


def first_of_each(search: Search, rows: Ints) -> Ints:
    """Return, in order, the positions of the rows whose text and speaker no earlier one has."""
    first = np.unique(search.index.table.wording(rows), return_index=True)[1]
    first.sort()
    return first


def copies(search: Search, passages: Ints) -> Copies:
    """Find the allowed copies of some passages' records. A long enough text shows its latest."""
    table = search.index.table
    rows = table.first_row.take(passages)
    terms = traits.key_term(table.text_key.take(rows))
    if search.index.postings.total(terms) == len(rows):
        return Copies(passages, np.ones(len(rows), np.intp), passages)
    found = search.index.postings.find(terms.tolist())
    same = search.allowed[found.row] & (table.wording(found.row) == table.wording(rows)[found.term])
    owner, copy = found.term[same], found.row[same]
    counts = np.bincount(owner, minlength=len(rows))
    latest = copy[np.lexsort((copy, table.at[copy], owner))][counts.cumsum() - 1]
    movable = (table.length[rows] >= _SELF_CONTAINED) & (table.passage_count[rows] == 1)
    return Copies(
        np.where(movable & (search.query.intent.recency > 0), latest, passages), counts, latest
    )
