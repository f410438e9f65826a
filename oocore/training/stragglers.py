"""Leaving out workers that are so slow that they would cost the others more than they give."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from oocore.cluster.roster import Worker
from oocore.cluster.session import Session
from oocore.errors import warn
from oocore.tables.placement import Replica

_SLOW_PACE, _SLOW_SHARE = 1 / 4, 1 / 3
"""A replica is slow if its threads have less than the first share of the fastest ones' pace.

Its part in each install, exchange and update then holds up the others. Slow replicas are set aside, unless together
they give more than the second share of the speed.
"""
_MINUTES_ASIDE = 5
_SECONDS_TO_PROVE = 10
"""A replica must stay slow for this long, because it also slows down while a kernel is compiled beside it."""
_PROBE_SECONDS = 0.2
"""This spans two periods of a cgroup's quota."""


def slow_replicas(placement: Sequence[Replica], paces: Mapping[str, float]) -> list[Replica]:
    """`paces` has the speed of one thread, for the workers of which that is known."""
    rates = {
        replica: sum(paces[worker.address] * worker.threads for worker in replica.workers)
        for replica in placement
        if all(worker.address in paces for worker in replica.workers)
    }
    fastest = max((rate / replica.threads for replica, rate in rates.items()), default=0)
    slow = [replica for replica, rate in rates.items() if rate / replica.threads < _SLOW_PACE * fastest]
    return slow if sum(rates[replica] for replica in slow) <= _SLOW_SHARE * sum(rates.values()) else []


def _multiplications_per_second() -> float:
    values, began, count = np.ones(2**16), time.monotonic(), 0
    while (seconds := time.monotonic() - began) < _PROBE_SECONDS:
        count += np.multiply(values, values, out=values).size
    return count / seconds


async def _probe() -> float:
    return await asyncio.to_thread(_multiplications_per_second)


class Stragglers:
    def __init__(self, session: Session) -> None:
        self._session, self._screened = session, set[str]()
        self._slow_since: dict[str, float] = {}
        self._until: dict[str, float] = {}

    @property
    def set_aside(self) -> set[str]:
        return {address for address, until in self._until.items() if time.monotonic() < until}

    def screen(self, workers: Sequence[Worker]) -> None:
        """Time a little arithmetic on any workers that are new, before the model has to be installed on them."""
        new = {worker.address for worker in workers} - self._screened - self.set_aside
        self._screened |= new
        if self._session.embedded or len(workers) < 2:
            return
        for _ in range(2):  # One bad moment is not enough.
            if new:
                speeds = self._session.on_all(_probe, [worker.address for worker in workers])
                new &= {one.leader.address for one in slow_replicas([Replica((worker,)) for worker in workers], speeds)}
        self._put_aside(new)

    def judge(self, placement: Sequence[Replica], paces: Mapping[str, float]) -> bool:
        """Set aside any replicas that have proved slow in training, and return whether there were any."""
        slow = [worker.address for replica in slow_replicas(placement, paces) for worker in replica.workers]
        now = time.monotonic()
        self._slow_since = {address: self._slow_since.get(address, now) for address in slow}
        proved = [address for address, since in self._slow_since.items() if now - since >= _SECONDS_TO_PROVE]
        self._put_aside(proved)
        return bool(proved)

    def _put_aside(self, addresses: Collection[str]) -> None:
        self._screened.difference_update(addresses)
        if first_time := sorted(set(addresses) - self._until.keys()):
            again = f"They are tried again every {_MINUTES_ASIDE} minutes."
            warn(f"Slow workers would hold up the others, so training goes on without {', '.join(first_time)}. {again}")
        self._until |= dict.fromkeys(addresses, time.monotonic() + 60 * _MINUTES_ASIDE)
