"""One replica's side of a merge."""

from oocore.cluster.sharding import Sharded
from oocore_kernels.arrays import Array
from oocore_kernels.cpu.replicas import changes, take_steps

_ROWS_AT_ONCE = 2**16


class Replica:
    """A table, and what it was after the last merge. That base is the same on every replica."""

    def __init__(self, tables: Array, dim: int, merges: Sharded) -> None:
        self._tables, self._base, self._dim, self._merges = tables, tables.copy(), dim, merges

    def send_changes(self) -> None:
        for start in range(0, len(self._tables), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            rows, packed = changes(self._tables[some], self._base[some], self._dim)
            self._merges.add(rows + start, packed, sync=False)
        self._merges.flush()

    def merge_changes(self, turn: int) -> None:
        """Once all replicas have sent theirs."""
        for rows, packed in self._merges.drain(turn):
            take_steps(self._tables, self._base, rows, packed)
