"""Taking as many items as a number of tokens allows."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def within(items: Iterable[_T], tokens: int, cost: Callable[[_T], int]) -> list[_T]:
    """Take items in order, passing over each that costs more than is left of `tokens`."""
    taken = []
    for item in items:
        needed = cost(item)
        if needed <= tokens:
            taken.append(item)
            tokens -= needed
    return taken


def batched(items: Iterable[_T], tokens: int, cost: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Cut items into runs that each fit `tokens`, or are a single item."""
    batch: list[_T] = []
    used = 0
    for item in items:
        needed = cost(item)
        if batch and used + needed > tokens:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += needed
    if batch:
        yield batch
