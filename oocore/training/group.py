"""The workers of one attempt at a run, and typed calls to the model on each of them.

Only `wait` and `map` wait for tasks. The methods that start tasks return their futures, so that all the steps of a
round reach the scheduler together, and the client hears back once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import chain, zip_longest
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

from distributed import Future

from oocore.cluster.roster import Worker
from oocore.cluster.session import Session
from oocore.pipelines import pipelined
from oocore.store.corpus import Partition
from oocore.training.schedule import Round, Visit
from oocore.training.worker import (
    Assignment,
    AttemptLostError,
    ModelWorker,
    TrainingTask,
    call_model,
    install_model,
    train_partitions,
)

WorkerType = TypeVar("WorkerType", bound=ModelWorker)
Parameters = ParamSpec("Parameters")
Argument = TypeVar("Argument")
Result = TypeVar("Result")

Tasks: TypeAlias = dict[Worker, list[Future[Any]]]
"""A step that is under way: for each worker, the tasks that its next step must come after."""

_PARTITIONS_PER_MAPPED_CALL = 16
"""This many partitions make a task's cost small, and still let a progress bar move."""


class Dealing(Enum):
    """How a round's partitions are dealt to the threads."""

    FREE = auto()
    """Each worker gets a share, from which its threads take partitions as they fall free."""

    FIXED = auto()
    """Each thread gets a share, so that its sums group in the same way in every run."""

    PINNED = auto()
    """A partition goes to the same thread in every epoch, so that it can stay on a card."""


class _Slot(NamedTuple):
    """One thread of one worker."""

    worker: Worker
    thread: int


class WorkerGroup(Generic[WorkerType]):
    def __init__(self, session: Session, attempt: int, workers: Sequence[Worker], dealing: Dealing) -> None:
        self.session, self.workers, self._attempt, self._dealing = session, workers, attempt, dealing
        # Every worker's first thread comes before any second one, so that a short round is spread over the workers.
        threads = range(max(worker.threads for worker in workers))
        self._slots = [_Slot(worker, thread) for thread in threads for worker in workers if thread < worker.threads]
        self.rounds_begun = 0

    @property
    def threads(self) -> int:
        return len(self._slots)

    def install(self, worker: Worker, build: Callable[..., WorkerType], *inputs: Future[Any]) -> Future[None]:
        """Give a worker the model that `build` makes from the results of `inputs`."""
        return self.session.submit(partial(install_model, self._attempt, build), *inputs, on=worker)

    def train(self, round: Round) -> Tasks:
        """Start a round, with a task for each thread. A task fails unless each partition was trained exactly once."""
        self.rounds_begun += 1
        slots = self._deal(visit.partition for visit in round.visits)
        queues: dict[tuple[Worker, int], list[Visit]] = defaultdict(list)
        for visit, slot in zip(round.visits, slots, strict=True):
            queues[slot.worker, self._queue_of(slot)].append(visit)
        threads: dict[Worker, list[_Slot]] = defaultdict(list)
        for slot in dict.fromkeys(slots):
            threads[slot.worker].append(slot)

        def start(slot: _Slot) -> Future[None]:
            assignment, queue = Assignment(round.epoch, slot.thread, round.cut_short), self._queue_of(slot)
            task = TrainingTask(
                self.rounds_begun, assignment, queue, queues[slot.worker, queue], len(threads[slot.worker])
            )
            return self.session.submit(partial(train_partitions, self.session.id, self._attempt, task), on=slot.worker)

        return {worker: list(map(start, busy)) for worker, busy in threads.items()}

    def _deal(self, partitions: Iterable[Partition]) -> list[_Slot]:
        """The slot that each partition is dealt to."""
        if self._dealing is Dealing.PINNED:
            return [self._slots[partition.number % self.threads] for partition in partitions]
        return [self._slots[place % self.threads] for place, _ in enumerate(partitions)]

    def _queue_of(self, slot: _Slot) -> int:
        return 0 if self._dealing is Dealing.FREE else slot.thread

    def call(
        self,
        worker: Worker,
        function: Callable[Concatenate[WorkerType, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Future[Result]:
        """Start `function(model, *arguments)` on a worker. The function may be a method of the model's class."""
        return self.call_after([], worker, function, *arguments, **keywords)

    def call_after(
        self,
        tasks: Sequence[Future[Any]],
        worker: Worker,
        function: Callable[Concatenate[WorkerType, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Future[Result]:
        """Like `call`, once some tasks have succeeded."""
        task = partial(call_model, self._attempt, partial(function, **keywords), arguments)
        return self.session.submit(task, after=tasks, on=worker, name=function.__name__)

    def call_with(
        self,
        source: Future[Argument],
        worker: Worker,
        function: Callable[Concatenate[WorkerType, Argument, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Future[Result]:
        """Like `call`, with the result of another task as the argument that follows the model."""
        task = partial(call_model, self._attempt, partial(function, **keywords), arguments)
        return self.session.submit(task, source, on=worker, name=function.__name__)

    def reduce(self, function: Callable[..., Result], results: Sequence[Future[Result]]) -> Future[Result]:
        """Start one task on the results of all workers, so that a round's graph grows only as the group does.

        It runs within the group, because Dask would repeat the calls behind it if an outsider died with its result.
        """
        return self.session.submit(function, *results, on=self.workers[0])

    def map(
        self,
        partitions: Sequence[Partition],
        function: Callable[Concatenate[WorkerType, list[Partition], Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Iterator[tuple[list[Partition], Result]]:
        """Apply the model to partitions without training. Yield a few partitions at a time, with the call's result."""
        shares: dict[_Slot, list[Partition]] = defaultdict(list)
        for partition, slot in zip(partitions, self._deal(partitions), strict=True):
            shares[slot].append(partition)
        size = _PARTITIONS_PER_MAPPED_CALL
        calls = [[(slot, share[at : at + size]) for at in range(0, len(share), size)] for slot, share in shares.items()]
        latest: dict[_Slot, list[Future[Result]]] = defaultdict(list)

        def start(call: tuple[_Slot, list[Partition]]) -> Callable[[], tuple[list[Partition], Result]]:
            slot, some = call
            # A slot's calls follow each other, so that no worker uses more threads than it was given.
            future = self.call_after(latest[slot], slot.worker, function, some, *arguments, **keywords)
            latest[slot] = [future]
            return lambda: (some, self.wait([future])[0])

        in_turns = filter(None, chain.from_iterable(zip_longest(*calls)))
        return pipelined(start, in_turns, 2 * self.threads)

    def wait(self, futures: Iterable[Future[Result]], watch: Callable[[], object] | None = None) -> list[Result]:
        """Wait for tasks, and call `watch` a few times a second. Raise `AttemptLostError` if a worker has left."""

        def check() -> None:
            self._check_roster()
            if watch:
                watch()

        return self.session.results(list(futures), check)

    def has_newcomers(self) -> bool:
        """Whether the cluster has workers that joined after this attempt began."""
        if self.session.in_process:
            return False
        return bool({worker.address for worker in self.session.workers()} - {worker.address for worker in self.workers})

    def check_present(self) -> None:
        """Look at the cluster, and raise `AttemptLostError` if one of the group is gone or paused for good."""
        self.session.workers()
        self._check_roster()

    def _check_roster(self) -> None:
        roster = self.session.roster
        for worker in self.workers:
            if not roster.has(worker.address):
                raise AttemptLostError(f"The worker {worker.address} is gone.")
            if worker.address in roster.stuck:
                raise AttemptLostError(roster.stuck[worker.address])
