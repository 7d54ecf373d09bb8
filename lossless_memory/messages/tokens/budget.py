"""Taking as many items as a number of tokens allows."""

from collections.abc import Callable, Iterable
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
