"""A model's tables across a group of workers: installing, exchanging, saving and reading them.

All of it follows from the model's list of tables. The functions at the end of the module are the workers' side.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import Any, Generic, NamedTuple

from distributed import Future

from oocore.cluster.worker_state import spare_memory
from oocore.errors import OocoreError, size_text, warn
from oocore.store.root import Store
from oocore.store.writing import Description, Draft
from oocore.tables import shared_memory
from oocore.tables.declaration import Combine, Table
from oocore.tables.exchange import Exchange, FlatTotals, add_flat_totals, is_sharded, open_accumulator
from oocore.tables.local import LocalTables, block_size
from oocore.tables.placement import Replica, place_replicas, predict_bytes
from oocore.tables.sharding import Sharded
from oocore.training.group import Tasks, WorkerGroup, WorkerType
from oocore.training.worker import ModelWorker, WorkerSetup
from oocore_kernels.arrays import Array, aligned_bytes


class Layout(NamedTuple):
    """What a model keeps in its workers' memory."""

    tables: Sequence[Table]
    size: str
    """It completes "A model of ...", in the message that refuses a model that does not fit."""
    hint: str
    """It tells the user how to make the model smaller."""
    working_bytes: int = 0
    """The kernels of each replica allocate this many bytes beside the tables."""
    share_memory: bool = False
    """Whether the processes of a host train one copy of the tables together."""


class Replicas(Generic[WorkerType]):
    """The copies of a model's tables in one attempt. Leaving the context frees what exchanges need."""

    def __init__(self, group: WorkerGroup[WorkerType], layout: Layout) -> None:
        if layout.share_memory and any(table.combine is Combine.PER_THREAD for table in layout.tables):
            raise TypeError("A model with PER_THREAD tables cannot share memory, since only leaders empty theirs.")
        self._group, self._layout = group, layout
        self.placement = place_replicas(group.session, group.workers, layout.share_memory)
        self._accumulators = ExitStack()
        self._turns, self._exchanged_round = count(1), 0

    def __enter__(self) -> "Replicas[WorkerType]":
        return self

    def __exit__(self, *_: object) -> None:
        self._accumulators.close()

    def install(self, setup: WorkerSetup[WorkerType], checkpoint: Store | None) -> None:
        """Put the model on every worker, as it starts or as the checkpoint has it, and wait until that is done."""
        try:
            self._install(setup, checkpoint)
        except OSError as error:
            self._group.check_present()
            if len(self.placement) == len(self._group.workers):
                raise
            warn(f"The workers cannot share memory ({error}), so each trains a replica of its own.")
            self.placement = place_replicas(self._group.session, self._group.workers, share_memory=False)
            self._install(setup, checkpoint)

    def _install(self, setup: WorkerSetup[WorkerType], checkpoint: Store | None) -> None:
        self._check_fit()
        group, tables = self._group, self._layout.tables
        accumulators, shared_setup = self._open_accumulators(), group.session.send(setup)
        installed = []
        for replica in self.placement:
            role = ReplicaRole(replica, restores_transient=replica is self.placement[0], accumulators=accumulators)
            leading = group.install(replica.leader, partial(start_leader, tables, role, checkpoint), shared_setup)
            installed.append(leading)
            if followers := replica.workers[1:]:
                handle = group.call_after([leading], replica.leader, memory_handle)
                for follower in followers:
                    start = partial(start_follower, tables, follower.threads, replica.threads)
                    installed.append(group.install(follower, start, shared_setup, handle))
        for task in installed:  # If one fails, none may still be running when they are all tried again.
            with suppress(OSError):
                group.wait([task])
        group.wait(installed)

    def predicted_bytes(self, replica: Replica) -> int:
        return predict_bytes(self._layout.tables, replica.threads, len(self.placement)) + self._layout.working_bytes

    def _check_fit(self) -> None:
        layout, session = self._layout, self._group.session
        spare = {} if session.embedded else session.on_all(partial(spare_memory, session.id))
        for replica in self.placement:
            needs, has = self.predicted_bytes(replica), f"has {size_text(replica.memory)}"
            # Dask counts shared memory against every process that maps it, so each needs room for all of it.
            room = min(spare.get(worker.address, replica.memory) for worker in replica.workers)
            if room < replica.memory:
                has = f"can take only {size_text(room)} more before it is paused or out of memory"
            if needs > min(room, replica.memory):
                figures = f"needs {size_text(needs)} on {replica.leader.address}, which {has}"
                raise OocoreError(f"A model of {layout.size} {figures}. {layout.hint}")

    def _open_accumulators(self) -> dict[str, Sharded] | None:
        if len(self.placement) == 1:
            return None
        leaders, accumulators = [replica.leader for replica in self.placement], {}
        for table in filter(is_sharded, self._layout.tables):
            accumulators[table.name] = open_accumulator(self._group.session, table, leaders)
            self._accumulators.callback(accumulators[table.name].close, wait=False)
        return accumulators

    def exchange(self, after: Tasks) -> Tasks:
        """Start to combine the replicas' tables, each by its rule. A lone replica has nothing to do."""
        self._exchanged_round = self._group.rounds_begun
        return self._combine(after, receivers=self.placement)

    def update(self, function: Callable[[WorkerType], None], after: Tasks) -> Tasks:
        """Start a function that changes the tables, once in each replica."""
        return {replica.leader: [self._call(replica, function, after)] for replica in self.placement}

    def _call(self, replica: Replica, function: Callable[[WorkerType], Any], after: Tasks) -> Future[Any]:
        """Call a function on a replica's leader, once all the replica's workers are ready."""
        tasks = [task for worker in replica.workers for task in after.get(worker, [])]
        return self._group.call_after(tasks, replica.leader, function)

    def _combine(self, after: Tasks, receivers: Sequence[Replica]) -> Tasks:
        """Only the receivers get the totals of the `SUM` tables. The other replicas are left with zeros there."""
        if len(self.placement) == 1:
            return after
        group, turn = self._group, next(self._turns)
        # Every pull depends on this task, so no replica pulls until all have pushed.
        flat_totals = group.reduce(
            add_flat_totals, [self._call(replica, push_changes, after) for replica in self.placement]
        )
        return {
            replica.leader: [group.call_with(flat_totals, replica.leader, pull_changes, turn, replica in receivers)]
            for replica in self.placement
        }

    def write_checkpoint(self, draft: Draft) -> dict[str, Description]:
        """Have the first replica write the tables, and wait for it. No task may be under way."""
        group, first = self._group, self.placement[0]
        exchange_pending = self._exchanged_round != group.rounds_begun
        if exchange_pending:  # The first replica must also hold what the others have learned since the last exchange.
            group.wait(task for tasks in self._combine({}, receivers=[first]).values() for task in tasks)
        tables = [table for table in self._layout.tables if exchange_pending or not table.is_transient]
        [arrays] = group.wait([group.call(first.leader, write_tables, tables, draft)])
        return arrays

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        """Fetch copies of some tables from the first replica."""
        tables = [table for table in self._layout.tables if table.name in names]
        [arrays] = self._group.wait([self._group.call(self.placement[0].leader, read_tables, tables)])
        return {name: values.copy() for name, values in arrays.items()}


class ReplicaRole(NamedTuple):
    """What a leader is told of its replica."""

    replica: Replica
    restores_transient: bool
    """Whether this is the one replica that takes a checkpoint's transient tables."""
    accumulators: Mapping[str, Sharded] | None
    """Exchanges go through these. It is None if there is no other replica."""


def start_leader(
    declared: Sequence[Table], role: ReplicaRole, checkpoint: Store | None, setup: WorkerSetup[WorkerType]
) -> WorkerType:
    """Allocate a replica's tables, fill them, and make the model on them."""
    replica, size = role.replica, block_size(declared)
    block, handle = shared_memory.create(size) if len(replica.workers) > 1 else (aligned_bytes(size), None)
    tables = LocalTables(declared, replica.leader.threads, block, handle)
    if checkpoint:
        tables.restore(checkpoint, role.restores_transient)
    else:
        setup.initialize(tables)
    model = setup.make_worker(tables, replica.threads)
    if role.accumulators is not None:
        model.exchange = Exchange(tables, role.accumulators)
    return model


def start_follower(
    declared: Sequence[Table],
    threads: int,
    replica_threads: int,
    setup: WorkerSetup[WorkerType],
    handle: shared_memory.Handle,
) -> WorkerType:
    """Make the model on the tables that the replica's leader has in shared memory."""
    return setup.make_worker(LocalTables(declared, threads, shared_memory.attach(handle)), replica_threads)


def memory_handle(model: ModelWorker) -> shared_memory.Handle | None:
    return model.tables.handle


def push_changes(model: ModelWorker) -> FlatTotals:
    return model.exchange.push(model)


def pull_changes(model: ModelWorker, flat_totals: FlatTotals, turn: int, with_totals: bool) -> None:
    model.exchange.pull(model, flat_totals, turn, with_totals)


def read_tables(model: ModelWorker, tables: Sequence[Table]) -> dict[str, Array]:
    """The values of some tables. A model that has diverged is refused, so that it never replaces a sound checkpoint."""
    model.download(tables)
    if not all(map(model.tables.is_finite, tables)):
        raise model.divergence_error()
    return {table.name: model.tables.values(table) for table in tables}


def write_tables(model: ModelWorker, tables: Sequence[Table], draft: Draft) -> dict[str, Description]:
    arrays = read_tables(model, tables)
    empty = {table.name for table in tables if table.combine is Combine.PER_THREAD and not arrays[table.name].any()}
    return draft.write({name: values for name, values in arrays.items() if name not in empty})
