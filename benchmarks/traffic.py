"""Counting what the workers of a cluster send each other in exchanges."""

from collections import Counter, defaultdict
from functools import cache
from typing import Any, NamedTuple

from distributed import Client

from oocore.tables.accumulators import Accumulators, Answer, Contribution


class Traffic(NamedTuple):
    exchanges: int
    sent: float
    """A replica sent this many MB of its own changes on average, and got the second number back."""
    received: float


@cache
def _counts() -> tuple[Counter[str], defaultdict[str, set[int]]]:
    """This process's bytes in each direction, and each of its workers' turns."""
    sizes, turns, send = Counter(), defaultdict(set), Accumulators.send

    async def counted(self: Any, owner: str, contribution: Contribution) -> Answer:
        answer = await send(self, owner, contribution)
        turns[self._worker.address].add(contribution.turn)
        for direction, message in [("sent", contribution), ("received", answer)]:
            sizes[direction] += sum(array.nbytes for array in message.arrays)
        return answer

    Accumulators.send = counted
    return sizes, turns


def _take() -> tuple[Counter[str], list[int]]:
    sizes, turns = _counts()
    taken = sizes.copy(), list(map(len, turns.values()))
    sizes.clear()
    turns.clear()
    return taken


def take_traffic(client: Client) -> Traffic:
    """The traffic since the last call. The first call starts the counting."""
    answers = client.run(_take).values()
    sizes, turns = sum((sizes for sizes, _ in answers), Counter()), [count for _, some in answers for count in some]
    return Traffic(max(turns, default=0), *(sizes[name] / 1e6 / max(len(turns), 1) for name in ("sent", "received")))
