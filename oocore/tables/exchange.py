"""Combining the replicas' copies of the tables.

Each matrix has an accumulator whose rows are sharded over the replicas. Every replica pushes its changed rows there,
and once all have done so, every replica pulls the combined rows. Tables without a width are small, so they travel as
task results.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from oocore.cluster.roster import Worker
from oocore.cluster.session import Session
from oocore.tables.declaration import Combine, Table
from oocore.tables.local import LocalTables, TableHolder
from oocore.tables.sharding import Sharded
from oocore.tables.shards import AccumulatorShard
from oocore_kernels.arrays import Array
from oocore_kernels.cpu.replicas import Merger, change_width, changes, take_steps
from oocore_kernels.cpu.tallies import Tally

FlatTotals = dict[str, Array]
"""The values of the `SUM` tables that have no width, by name."""

_ROWS_AT_ONCE = 2**16
"""Changes are packed in pieces of this size, so that one is on its way while the next is packed."""


def is_sharded(table: Table) -> bool:
    """Whether an exchange sends the table through an accumulator."""
    return table.width is not None and table.rows > 0 and table.combine in (Combine.DAMPED_SUM, Combine.SUM)


def open_accumulator(session: Session, table: Table, owners: Sequence[Worker]) -> Sharded:
    rows, width = table.shape
    if table.combine is Combine.DAMPED_SUM:
        kind, shape = partial(AccumulatorShard, Merger), (rows, change_width(width))
    else:
        kind, shape = partial(AccumulatorShard, Tally), (rows, width)
    return Sharded(kind, shape, session, [owner.address for owner in owners], outlives_session=False)


def add_flat_totals(*contributions: FlatTotals) -> FlatTotals:
    first, *others = contributions
    return {name: sum((other[name] for other in others), vector) for name, vector in first.items()}


class Exchange:
    """One replica's side of the exchanges.

    The holder of the tables is an argument of each call. If it were kept here, the two would refer to each other, and
    a model's memory would wait for the garbage collector.
    """

    def __init__(self, tables: LocalTables, accumulators: Mapping[str, Sharded]) -> None:
        self._arrays, self._accumulators = tables, accumulators
        sharded = [table for table in tables.declared if is_sharded(table)]
        self._damped = [table for table in sharded if table.combine is Combine.DAMPED_SUM]
        self._summed = [table for table in sharded if table.combine is Combine.SUM]
        self._flat = [table for table in tables.declared if table.combine is Combine.SUM and table.width is None]
        self._bases = {table: self._arrays[table.name].copy() for table in self._damped}
        """What each damped table was after the last exchange. It is the same on every replica."""

    def push(self, holder: TableHolder) -> FlatTotals:
        """Send this replica's changes to the accumulators, and return the rest. Its `SUM` tables are left zero."""
        holder.download([*self._damped, *self._flat])
        for table in self._damped:
            self._push_changes(table)
        for table in self._summed:
            self._accumulators[table.name].add(*holder.take_rows(table), sync=False)
        for accumulator in self._accumulators.values():
            accumulator.flush()
        flat_totals = {table.name: self._arrays[table.name].copy() for table in self._flat}
        for table in self._flat:
            self._arrays[table.name].fill(0)
        return flat_totals

    def _push_changes(self, table: Table) -> None:
        for start in range(0, table.rows, _ROWS_AT_ONCE):
            some = slice(start, min(start + _ROWS_AT_ONCE, table.rows))
            rows, packed = changes(self._arrays[table.name][some], self._bases[table][some], table.shape[1])
            self._accumulators[table.name].add(rows + start, packed, sync=False)

    def pull(self, holder: TableHolder, flat_totals: FlatTotals, turn: int, with_totals: bool) -> None:
        """Take the combined rows, once every replica has pushed. `turn` tells this exchange from earlier ones."""
        wanted = [*self._damped, *self._summed] if with_totals else self._damped
        arriving = {table: self._accumulators[table.name].drain(turn) for table in wanted}
        for table, pieces in arriving.items():
            for rows, values in pieces:
                if table.combine is Combine.DAMPED_SUM:
                    take_steps(self._arrays[table.name], self._bases[table], rows, values)
                else:
                    holder.add_rows(table, rows, values)
        if with_totals:
            for name, vector in flat_totals.items():
                self._arrays[name][:] += vector
        if self._damped:
            holder.upload()
