"""Which rows an exchange in the background sends: frequent ones every second time, and rare ones less often.

A row's error grows with the training that it gets between two merges, while its cost is the same for every row. So
the rows are ranked by use and divided into tiers, and each tier is merged half as often as the one before.

No row is in two exchanges running. On a busy link, each is packed as soon as the last has been applied, before training
has answered that one's step. A row that settles quickly would then always be corrected for its error of the time
before, and would swing wider and wider.
"""

import numpy as np

from oocore_kernels.arrays import Array

CYCLE = 32
"""Any run of this many exchanges sends every row."""
_ROWS_IN_FIRST_TIER = 1500
"""Each further tier doubles the number of rows so far. By Zipf's law, its rows are then used half as often."""
_MOST_SPANS = 32
"""A card is asked for no more separate copies than this."""


class Tiers:
    def __init__(self, uses: Array) -> None:
        """`uses` says how often training uses each row, in any unit."""
        starts = _ROWS_IN_FIRST_TIER * 2 ** np.arange(CYCLE.bit_length() - 2)
        tiers = np.split(np.argsort(-uses, kind="stable"), starts)
        self._stripes = [np.array_split(np.sort(rows), 2**level) for level, rows in enumerate(tiers, 1)]

    def due(self, exchanges_before: int) -> Array:
        """The ids of the rows to send, in order. Each tier gives one stripe, so all exchanges are of about one size."""
        return np.sort(np.concatenate([stripes[exchanges_before % len(stripes)] for stripes in self._stripes]))


def spans_of(rows: Array) -> list[slice]:
    """A few slices that cover some sorted rows. They hold no others, unless the rows are scattered."""
    runs = np.split(rows, gaps + 1) if len(gaps := np.flatnonzero(np.diff(rows) > 1)) < _MOST_SPANS else [rows]
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
