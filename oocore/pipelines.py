"""Working ahead of a loop, in order and within a bound."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def pipelined(
    start: Callable[[Item], Callable[[], Result]], items: Iterable[Item], ahead: int | Callable[[], int]
) -> Iterator[Result]:
    """Each item's result, with `ahead` further items under way. `start` returns a function that waits for a result."""
    waits: deque[Callable[[], Result]] = deque()
    for item in items:
        waits.append(start(item))
        if len(waits) > (ahead() if callable(ahead) else ahead):
            yield waits.popleft()()
    while waits:
        yield waits.popleft()()


def paired(
    items: Iterable[Item], process: Callable[[Iterator[Item]], Iterator[Result]]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, for a process that may take further items before it gives a result."""
    taken: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            taken.append(item)
            yield item

    for result in process(noted()):
        yield taken.popleft(), result
