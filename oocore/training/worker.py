"""The workers' side of training: the class that a model fills in, and the tasks that run it.

A model is the state of a worker, not the result of a task. It is changed in place by several threads and processes,
and it may be far too large to copy in every round. Dask takes a result to be fixed, and free to copy or recompute.
"""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from oocore.cluster import ledger
from oocore.cluster.ledger import Sums
from oocore.cluster.worker_state import stop_if_closed, worker_state
from oocore.errors import DivergenceError, OocoreError
from oocore.store.corpus import Partition
from oocore.tables.exchange import Exchange
from oocore.tables.local import LocalTables, TableHolder
from oocore.training.schedule import Visit

Result = TypeVar("Result")


class AttemptLostError(OocoreError):
    """Part of the model, or of a round's work, is gone. The run can go on from its last checkpoint."""


class Assignment(NamedTuple):
    """What one thread is told of its round."""

    epoch: int
    thread: int
    """The thread's number within its worker, from 0. It selects the thread's own tables."""
    cut_short: bool
    """This is `Round.cut_short`."""


class ModelWorker(TableHolder, ABC):
    """A model on one worker. Its further methods are called through `WorkerGroup.call`."""

    exchange: Exchange
    """The engine sets this on each replica's leader, if there are several replicas."""

    @abstractmethod
    def train(self, assignment: Assignment, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        """Train on each visit, and yield its partition with its sums. Several threads call this at once."""

    def divergence_error(self) -> DivergenceError:
        """The error to raise when a table has a NaN or an infinity."""
        return DivergenceError("Training diverged: the model is no longer finite.")


Built = TypeVar("Built", bound=ModelWorker, covariant=True)


class WorkerSetup(Protocol[Built]):
    """All that a worker needs to know of a model. It is sent once for each attempt."""

    def initialize(self, tables: LocalTables) -> None:
        """Fill tables of zeros with a new model's values, which must be the same on every worker."""

    def make_worker(self, tables: LocalTables, replica_threads: int) -> Built:
        """Make the model on this worker, from tables that are initialized or restored."""


class TrainingTask(NamedTuple):
    """The argument of one training task."""

    round: int
    """Rounds are numbered within an attempt."""
    assignment: Assignment
    queue: int
    """Tasks of one worker that have the same queue number take their visits from the same queue."""
    visits: list[Visit]
    """These fill the queue, unless another task has done so."""
    worker_tasks: int
    """This is the number of tasks that the worker gets in this round."""


@dataclass
class _RoundOnWorker:
    """Hands out a round's visits on one worker, and checks that each is trained once."""

    number: int
    queues: dict[int, deque[Visit]] = field(default_factory=dict)
    dealt: list[int] = field(default_factory=list)
    trained: list[int] = field(default_factory=list)
    finished_threads: set[int] = field(default_factory=set)

    def queue_for(self, task: TrainingTask) -> deque[Visit]:
        """A queue is filled only once, so that no partition is trained twice even if Dask runs a task twice."""
        if task.queue not in self.queues:
            self.queues[task.queue] = deque(task.visits)
            self.dealt += [visit.partition.number for visit in task.visits]
        return self.queues[task.queue]

    def finish(self, task: TrainingTask) -> None:
        """Note that a task has ended. The worker's last one raises unless each partition was trained once."""
        self.finished_threads.add(task.assignment.thread)
        if len(self.finished_threads) == task.worker_tasks and sorted(self.trained) != sorted(self.dealt):
            raise AttemptLostError("A round's partitions were not each trained exactly once.")


@dataclass
class InstalledModel:
    """What a worker keeps from one task to the next."""

    model: ModelWorker
    attempt: int
    round: _RoundOnWorker = field(default_factory=lambda: _RoundOnWorker(0))
    lock: threading.Lock = field(default_factory=threading.Lock)


def _installed(attempt: int) -> InstalledModel:
    installed = worker_state().model
    if not isinstance(installed, InstalledModel) or installed.attempt != attempt:
        raise AttemptLostError("A worker lost its model.")
    return installed


def install_model(attempt: int, build: Callable[..., ModelWorker], *inputs: Any) -> None:
    worker_state().model = None  # An earlier attempt's model goes first, since two may not fit.
    worker_state().model = InstalledModel(build(*inputs), attempt)


def call_model(attempt: int, function: Callable[..., Result], constants: tuple[Any, ...], *inputs: Any) -> Result:
    """The task behind `WorkerGroup.call`. The results of other tasks come before the constant arguments."""
    return function(_installed(attempt).model, *inputs, *constants)


def train_partitions(session: str, attempt: int, task: TrainingTask) -> None:
    """The task that trains on one thread. It reports each partition's sums to the ledger on the scheduler."""
    installed = _installed(attempt)
    with installed.lock:
        if task.round < installed.round.number:  # Dask repeated a task of a round that is over.
            return
        if task.round > installed.round.number:
            installed.round = _RoundOnWorker(task.round)
        round = installed.round
        queue = round.queue_for(task)

    def take_visits() -> Iterator[Visit]:
        while worker_state().model is installed:
            stop_if_closed()
            try:
                yield queue.popleft()
            except IndexError:
                return

    try:
        for partition, sums in installed.model.train(task.assignment, take_visits()):
            round.trained.append(partition.number)
            ledger.report(session, attempt, task.assignment.epoch, partition.number, sums)
    except BaseException:
        queue.clear()  # Threads that share this queue need not finish a round that has failed.
        raise
    with installed.lock:
        round.finish(task)
