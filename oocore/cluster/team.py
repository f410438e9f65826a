"""Workers that hold a model and run rounds on it: a list of partitions, and then an update."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from oocore.cluster import ledger
from oocore.cluster.ledger import Sums
from oocore.cluster.resident import residence, stop_if_closed
from oocore.cluster.session import Cluster, ClusterGoneError, Pending, Worker
from oocore.cluster.sharding import Sharded
from oocore.cluster.shards import Summer, Totals
from oocore.errors import OocoreError
from oocore.store.corpus import Partition
from oocore.store.writing import Description, Draft
from oocore_kernels.arrays import Array


class AttemptLostError(OocoreError):
    """Part of the model, or of a round's work, is gone. The run can go on from its last checkpoint."""


class Round(NamedTuple):
    epoch: int
    number: int  # within the attempt
    closes_epoch: bool


class Visit(NamedTuple):
    partition: Partition
    before: int  # entries visited earlier in the epoch


class Learner(ABC):
    """A worker's share of a model."""

    @abstractmethod
    def train(self, round: Round, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        """One thread's work. Several run at once."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """What training can continue from."""

    def write_state(self, draft: Draft) -> dict[str, Description]:
        return draft.write(self.state())

    def end_round(self) -> None:  # noqa: B027
        """For a worker with no part in an update. Like any first call, it checks that the round was covered."""


@dataclass
class _Station:
    learner: Any
    attempt: int
    round: int = -1
    queues: dict[int, deque[Visit]] = field(default_factory=dict)
    done: list[int] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


def _station(attempt: int) -> _Station:
    station = residence().values.get("station")
    if not isinstance(station, _Station) or station.attempt != attempt:
        raise AttemptLostError("A worker lost its model.")
    return station


def load_model(attempt: int, build: Callable[..., Any], *inputs: Any) -> None:
    residence().values.pop("station", None)
    residence().values["station"] = _Station(build(*inputs), attempt)


def train_partitions(run: str, attempt: int, round: Round, queue: int, visits: list[Visit]) -> None:
    """Take partitions from a queue on the worker, so that none is trained twice even if this task runs twice."""
    station = _station(attempt)
    with station.lock:
        if station.round < round.number:
            station.round, station.queues, station.done = round.number, {}, []
        waiting = station.queues.setdefault(queue, deque(visits)) if station.round == round.number else deque()

    def taken() -> Iterator[Visit]:
        while residence().values.get("station") is station:
            stop_if_closed()
            try:
                yield waiting.popleft()
            except IndexError:
                return

    try:
        for partition, sums in station.learner.train(round, taken()):
            station.done.append(partition.number)
            ledger.report(run, attempt, round.epoch, partition.number, sums)
    except BaseException:
        waiting.clear()
        raise


@dataclass(frozen=True)
class _Call:
    """A learner's method, as a task."""

    attempt: int
    method: str
    constants: tuple[Any, ...]
    covered: list[int] | None

    @property
    def __name__(self) -> str:
        return self.method

    def __call__(self, *results: Any) -> Any:
        station = _station(self.attempt)
        if self.covered is not None:
            done, station.done = station.done, []
            if sorted(done) != self.covered:
                raise AttemptLostError("A round's partitions were not each trained exactly once.")
        return getattr(station.learner, self.method)(*self.constants, *results)


class Team:
    """The workers of one attempt at a run."""

    def __init__(self, cluster: Cluster, attempt: int, workers: list[Worker]) -> None:
        self.cluster, self.attempt, self.workers = cluster, attempt, workers
        self._under_way: dict[Worker, tuple[list[int], list[Pending]]] = {}
        self._resources = ExitStack()

    @property
    def threads(self) -> int:
        return sum(worker.threads for worker in self.workers)

    def install(self, worker: Worker, build: Callable[..., Any], *inputs: Pending) -> Pending:
        """Give a worker the learner that `build` returns."""
        return self.cluster.submit(partial(load_model, self.attempt, build), *inputs, on=worker.address)

    def totals(self, summer: Callable[[int, int], Summer], shape: tuple[int, int], owners: list[Worker]) -> Sharded:
        """A table for the workers' contributions to meet in, which lasts as long as the attempt."""
        addresses = [owner.address for owner in owners]
        table = Sharded(partial(Totals, summer), shape, self.cluster.client, addresses, self.cluster.run)
        self._resources.callback(table.close)
        return table

    def begin(self, round: Round, visits: list[Visit], fixed_shares: bool, pinned: bool = False) -> None:
        """Deal out the visits. A worker's threads take its share as they fall free, unless shares are fixed.

        Visits are dealt in turn, unless they are `pinned`: then a partition goes to the same worker in every epoch.
        """
        seats = [(worker, slot) for slot in range(max(w.threads for w in self.workers)) for worker in self.workers]
        seats = [(worker, slot) for worker, slot in seats if slot < worker.threads]
        queues: dict[tuple[Worker, int], list[Visit]] = {}
        dealt = [seats[(visit.partition.number if pinned else i) % len(seats)] for i, visit in enumerate(visits)]
        for visit, (worker, slot) in zip(visits, dealt, strict=True):
            queues.setdefault((worker, slot * fixed_shares), []).append(visit)
        self._under_way = {worker: ([], []) for worker in self.workers}
        for (worker, _), share in queues.items():
            self._under_way[worker][0].extend(visit.partition.number for visit in share)
        for worker, slot in dict.fromkeys(dealt):
            share = queues[worker, slot * fixed_shares]
            task = partial(train_partitions, self.cluster.run, self.attempt, round, slot * fixed_shares, share)
            self._under_way[worker][1].append(self.cluster.submit(task, on=worker.address))

    def call(
        self,
        worker: Worker,
        method: str,
        *constants: Any,
        inputs: Sequence[Pending] = (),
        after: Sequence[Pending] = (),
    ) -> Pending:
        """Call a method of a worker's learner.

        The first call after `begin` waits for the worker's share of the round, and fails unless all of it was done.
        """
        covered, tasks = self._under_way.pop(worker, (None, []))
        task = _Call(self.attempt, method, constants, None if covered is None else sorted(covered))
        return self.cluster.submit(task, *inputs, after=[*after, *tasks], on=worker.address)

    def meet(self, combine: Callable[..., Any], calls: Sequence[Pending]) -> Pending:
        """One task between every worker's call and every worker's next, so that a graph grows only as the team does.

        It runs within the team: if an outsider died with it, Dask would repeat the calls.
        """
        return self.cluster.submit(combine, *calls, on=self.workers[0].address)

    def wait(self, futures: Sequence[Pending], watch: Callable[[], object] = lambda: None) -> list[Any]:
        def check() -> None:
            self.check_present()
            watch()

        return [self.cluster.result(future, check) for future in futures]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Withdraw waiting tasks and free the attempt's tables. A lost worker is the real cause of any failure."""
        self._under_way.clear()
        self._resources.close()
        if isinstance(error, OocoreError | OSError) and not isinstance(error, AttemptLostError | ClusterGoneError):
            self.check_present()

    def has_newcomers(self) -> bool:
        return bool({worker.address for worker in self.cluster.workers()} - {worker.address for worker in self.workers})

    def check_present(self) -> None:
        present = {worker.address for worker in self.cluster.workers()}
        if gone := [worker.address for worker in self.workers if worker.address not in present]:
            raise AttemptLostError(f"The worker {gone[0]} is gone.")
