"""The nearest neighbours of every key at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from oocore.cluster import limits
from oocore.cluster.progress import Progress
from oocore.errors import InputError
from oocore.formats.table_files import Labels, table_writer
from oocore.pipelines import pipelined
from oocore.store.location import Location
from oocore.store.strings import TEXT
from oocore_kernels.arrays import Array
from oocore_kernels.cpu.nearest import STEP, keep_best

_ROWS, _COLUMNS = 512, 512
"""A block of similarities of this size stays in a core's cache between the product and the search."""
_ROWS_TO_WRITE = 2**18


def neighbors(vectors: Array, norms: Array, topn: int, threads: int | None) -> Iterator[tuple[Array, Array]]:
    """Yield the rows of the neighbours and their cosines, for a block of keys at a time, in order."""
    size, count = len(vectors), min(topn, len(vectors) - 1)
    if count < 1 or not np.isfinite(vectors.sum(dtype=np.float64)):
        raise InputError("Neighbours need two keys or more, and vectors without NaN or infinity.")
    units = np.zeros((size + -size % STEP, vectors.shape[1]), np.float32)
    np.divide(vectors, norms[:, None], out=units[:size])

    def search(first: int) -> tuple[Array, Array]:
        queries, room = units[first : min(first + _ROWS, size)], np.empty(_ROWS * _COLUMNS, np.float32)
        best, rows = np.full((len(queries), count), -np.inf, np.float32), np.zeros((len(queries), count), np.int64)
        for start in range(0, size, _COLUMNS):
            keys = units[start : start + _COLUMNS]
            block = room[: len(queries) * len(keys)].reshape(len(queries), len(keys))
            keep_best(np.matmul(queries, keys.T, out=block), first, start, size, best, rows)
        return rows, best.clip(-1, 1)

    threads = threads or limits.cores()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        yield from pipelined(lambda first: pool.submit(search, first).result, range(0, size, _ROWS), 2 * threads)


def write_neighbors(
    target: Location, keys: Sequence[str], blocks: Iterator[tuple[Array, Array]], force: bool, progress: Progress
) -> None:
    """The table has a row for each key and each of its neighbours."""
    names, done, waiting = np.array(keys, TEXT), 0, []
    with (
        table_writer(target, ["key", "rank", "neighbor", "similarity"], force) as write,
        progress.bar("Searching", len(keys), "keys") as show,
    ):
        for block in blocks:
            waiting.append(block)
            show(done := done + len(block[0]), "")
            if done == len(keys) or len(waiting) * block[0].size >= _ROWS_TO_WRITE:
                rows, scores = map(np.concatenate, zip(*waiting, strict=True))
                own, ranks = np.indices(rows.shape).reshape(2, -1)
                write([Labels(names, done - len(rows) + own), ranks + 1, Labels(names, rows.ravel()), scores.ravel()])
                waiting = []
