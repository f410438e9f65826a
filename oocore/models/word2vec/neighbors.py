"""The nearest neighbours, or the likeliest contexts, of every key at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from oocore.cluster import limits
from oocore.cluster.progress import Progress
from oocore.errors import InputError
from oocore.formats.table_files import Labels, table_writer
from oocore.options import Work, check, check_count
from oocore.pipelines import pipelined
from oocore.store.location import Location
from oocore.store.strings import TEXT
from oocore_kernels.arrays import Array
from oocore_kernels.cpu.nearest import STEP, keep_best

_ROWS, _COLUMNS = 512, 512
"""A block of similarities of this size stays in a core's cache between the product and the search."""
_ROWS_TO_WRITE = 2**18


Blocks = Iterator[tuple[Array, Array]]
"""Each has the rows that were found for some keys, and their scores. The keys come in order."""


def neighbors(vectors: Array, norms: Array, topn: int, threads: int | None) -> Blocks:
    """The scores are cosines."""
    _check(topn, threads, vectors)
    units = _room(*vectors.shape)
    np.divide(vectors, norms[:, None], out=units[: len(vectors)])
    return ((rows, best.clip(-1, 1)) for rows, best in _largest_products(units[: len(vectors)], units, topn, threads))


def contexts(inputs: Array, outputs: Array, negatives: Array, topn: int, threads: int | None) -> Blocks:
    """`negatives` has the number of times that each word is expected among an example's negatives.

    The scores are estimates of P = P(context | word). A negative that equals the context is skipped, so training brings
    the product of an input and an output toward log(P / (1 - P) / negatives[context]).
    """
    from scipy.special import expit  # Every word2vec model imports this module, and few need that one.

    _check(topn, threads, inputs, outputs)
    (size, dim), targets = inputs.shape, _room(len(outputs), outputs.shape[1] + 1)
    targets[:size, :dim], targets[:size, dim] = outputs, np.log(negatives)
    blocks = _largest_products(np.hstack([inputs, np.ones((size, 1), np.float32)]), targets, topn, threads)
    return ((rows, expit(best)) for rows, best in blocks)


def _check(topn: int, threads: int | None, *tables: Array) -> None:
    check(Work(threads=threads))
    check_count("topn", topn)
    if any(len(table) < 2 or not np.isfinite(table.sum(dtype=np.float64)) for table in tables):
        raise InputError("Neighbours need two keys or more, and vectors without NaN or infinity.")


def _room(rows: int, width: int) -> Array:
    """The kernel takes whole steps of columns, so there are some spare rows."""
    return np.zeros((rows + -rows % STEP, width), np.float32)


def _largest_products(sources: Array, targets: Array, topn: int, threads: int | None) -> Blocks:
    """No key is given itself."""
    size, count = len(sources), min(topn, len(sources) - 1)

    def search(first: int) -> tuple[Array, Array]:
        queries, room = sources[first : first + _ROWS], np.empty(_ROWS * _COLUMNS, np.float32)
        best, rows = np.full((len(queries), count), -np.inf, np.float32), np.zeros((len(queries), count), np.int64)
        for start in range(0, size, _COLUMNS):
            keys = targets[start : start + _COLUMNS]
            block = room[: len(queries) * len(keys)].reshape(len(queries), len(keys))
            keep_best(np.matmul(queries, keys.T, out=block), first, start, size, best, rows)
        return rows, best

    threads = threads or limits.cores()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        yield from pipelined(lambda first: pool.submit(search, first).result, range(0, size, _ROWS), 2 * threads)


def write_neighbors(
    target: Location, keys: Sequence[str], blocks: Blocks, score: str, force: bool, progress: Progress
) -> None:
    """The table has a row for each key and each of its neighbours. `score` names the last column."""
    names, done, waiting = np.array(keys, TEXT), 0, []
    with (
        table_writer(target, ["key", "rank", "neighbor", score], force) as write,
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
