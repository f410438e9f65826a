"""Which of a cluster's workers a run trains on, and when it is time to choose again."""

import time
from collections.abc import Mapping, Sequence

from oocore.cluster.ledger import Ledger
from oocore.cluster.roster import Worker
from oocore.cluster.session import Session
from oocore.cluster.waiting import TICK
from oocore.errors import warn
from oocore.tables.placement import Replica
from oocore.training.devices import Device

_SLOW_PACE, _SLOW_SHARE = 1 / 4, 1 / 3
"""A replica is slow if its threads have less than the first share of the fastest ones' pace.

Its part in each exchange and update then holds up the others by more than its training gains. Slow replicas are set
aside, unless together they give more than the second share of the speed.
"""
_MINUTES_ASIDE = 5
_TRAINING_PER_INSTALL = 2
"""Within an epoch, an attempt takes no new workers until it has lasted this many times as long as its install."""
_MOST_WORKERS_ASKED_FOR = 32
"""The quality of word2vec has been measured on up to this many replicas."""


def slow_replicas(placement: Sequence[Replica], paces: Mapping[str, float]) -> list[Replica]:
    """`paces` has the entries that one thread trains in a second, for the workers of which that is known."""
    rates = {
        replica: sum(paces[worker.address] * worker.threads for worker in replica.workers)
        for replica in placement
        if all(worker.address in paces for worker in replica.workers)
    }
    fastest = max((rate / replica.threads for replica, rate in rates.items()), default=0)
    slow = [replica for replica, rate in rates.items() if rate / replica.threads < _SLOW_PACE * fastest]
    return slow if sum(rates[replica] for replica in slow) <= _SLOW_SHARE * sum(rates.values()) else []


class Membership:
    def __init__(self, session: Session, ledger: Ledger, device: Device) -> None:
        self._session, self._ledger, self._device = session, ledger, device
        self._aside: dict[str, float] = {}
        """These workers are left out until the time given."""
        self._chosen_at, self._newcomers_from = 0.0, 0.0

    def choose(self) -> list[Worker]:
        """The workers for a new attempt. Any others are free to retire, so there must be nothing left to hand over."""
        hold = self._session.hold
        while True:
            retiring = hold.retiring()
            if self._chosen_at:
                self._ledger.note_leaving(retiring, "retired")
                self._ledger.note_leaving(self._set_aside(), "was set aside as slow")
            staying = [worker for worker in self._session.workers() if worker.address not in retiring]
            chosen = self._device.select([one for one in staying if one.address not in self._set_aside()] or staying)
            hold.keep([worker.address for worker in chosen])
            if chosen:
                self._chosen_at = time.monotonic()
                return chosen
            time.sleep(TICK)

    def note_installed(self) -> None:
        """Each new attempt installs the model again, so workers that arrive one by one are taken in batches."""
        self._newcomers_from = time.monotonic() + _TRAINING_PER_INSTALL * (time.monotonic() - self._chosen_at)

    def _set_aside(self) -> set[str]:
        return {address for address, until in self._aside.items() if time.monotonic() < until}

    def needs_change(self, placement: Sequence[Replica], at_checkpoint: bool) -> bool:
        """Whether a worker of the attempt wishes to retire or holds up the others, or a new one has come."""
        if self._session.in_process:
            return False
        members = {worker.address for replica in placement for worker in replica.workers}
        if members & (retiring := self._session.hold.retiring()):
            return True
        if len(placement) > 1 and (slow := slow_replicas(placement, self._ledger.paces())):
            addresses = [worker.address for replica in slow for worker in replica.workers]
            self._aside |= dict.fromkeys(addresses, time.monotonic() + 60 * _MINUTES_ASIDE)
            reason = "Slow workers would hold up the exchanges"
            warn(f"{reason}, so for {_MINUTES_ASIDE} minutes training goes on without {', '.join(addresses)}.")
            return True
        if not at_checkpoint and time.monotonic() < self._newcomers_from:
            return False
        known = members | retiring | self._set_aside()
        return bool(self._device.suitable([one for one in self._session.roster.look() if one.address not in known]))

    def ask_for_workers(self, workers: Sequence[Worker], entries_left: float, partitions_at_once: int) -> None:
        """Tell an adaptive cluster how much work is left, and how many workers it has enough partitions for."""
        if self._session.embedded:
            return
        paces = self._ledger.paces()
        if rates := [paces[worker.address] * worker.threads for worker in workers if worker.address in paces]:
            most = min(partitions_at_once // max(worker.threads for worker in workers), _MOST_WORKERS_ASKED_FOR)
            self._session.hold.expect(entries_left * len(rates) / sum(rates), most)
