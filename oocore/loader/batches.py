"""What a worker does: turn a few documents into a batch."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oocore.errors import OocoreError
from oocore.options import LoaderOptions
from oocore_kernels.arrays import Array
from oocore_kernels.batching import draw_negatives, pad, skipgram_pairs

if TYPE_CHECKING:  # It imports Zarr, which a worker process may not need.
    from oocore.loader.neighbors import Sampler


class Padded(NamedTuple):
    tokens: Array  # (documents, longest) int32
    lengths: Array
    documents: Array  # their numbers in the corpus


class PaddedBags(NamedTuple):
    tokens: Array
    lengths: Array
    documents: Array
    counts: Array  # float32, padded with zeros


class Sparse(NamedTuple):
    indptr: Array
    indices: Array
    data: Array  # float32; for text, a 1 for each token
    documents: Array


class Pairs(NamedTuple):
    centers: Array
    contexts: Array
    negatives: Array  # (pairs, negatives)
    documents: Array


class Order(NamedTuple):
    """One batch to make."""

    epoch: int
    number: int
    documents: Array
    rows: tuple[Array, Array, Array | None] | None  # indptr, indices and data; only for a corpus


class Failed(NamedTuple):
    """An error of the user's code. Its traceback is text, so that it survives the way back."""

    error: Exception
    trace: str


@dataclass(frozen=True)
class Maker:
    """Sent to each worker once."""

    options: LoaderOptions
    batch_fn: Callable[[Any, Any], Any] | None
    sequence: Any
    draws: tuple[Array, Array] | None  # for skip-gram: subsampling thresholds and an alias table
    sampler: "Sampler | None" = None

    def __call__(self, order: Order) -> Any:
        batch = self._ordered(order)
        if self.batch_fn is None:
            return batch
        try:
            if batch is None:
                items = getattr(self.sequence, "iloc", self.sequence)  # pandas would look up labels.
                batch = [items[number] for number in order.documents.tolist()]
            return collated(self.batch_fn(batch, np.random.default_rng(self._seed(order, 0))), self.options.pad_value)
        except Exception as error:
            return Failed(error, traceback.format_exc())

    def _ordered(self, order: Order) -> Any:
        """The batch of a graph or of a corpus. It is None for a sequence of the user's."""
        if self.sampler:
            return self.sampler(order.documents, int(self._seed(order, 1).generate_state(1, np.uint64)[0]))
        return None if order.rows is None else self._built(order, *order.rows)

    def _seed(self, order: Order, purpose: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(
            self.options.seed, spawn_key=(order.epoch, order.number, *self.options.shard, purpose)
        )

    def _built(self, order: Order, *rows: Any) -> Any:
        options = self.options
        indptr, indices, data = (array if array is None or array.flags.writeable else array.copy() for array in rows)
        if options.kind == "csr":
            return Sparse(indptr, indices, np.ones(len(indices), np.float32) if data is None else data, order.documents)
        if options.kind == "padded":
            batch = Padded(pad(indices, indptr, options.pad_value), indptr[1:] - indptr[:-1], order.documents)
            return batch if data is None else PaddedBags(*batch, pad(data, indptr, 0))
        assert self.draws
        keys = self._seed(order, 1).generate_state(2, np.uint64)
        centers, contexts = skipgram_pairs(indices, indptr, self.draws[0], int(options.window), keys[0])
        negatives = np.empty((len(centers), options.negative), np.int32)
        draw_negatives(self.draws[1], keys[1], negatives)
        return Pairs(centers, contexts, negatives, order.documents)


def collated(result: Any, pad_value: int) -> Any:
    """A list of tuples becomes a tuple of arrays, each field stacked, and padded where its shapes differ."""
    if not (isinstance(result, list) and result and all(isinstance(example, tuple) for example in result)):
        return result
    if len(set(map(len, result))) > 1:
        raise OocoreError("batch_fn returned tuples with different numbers of fields.")
    fields = [_stacked([np.asarray(value) for value in field], pad_value) for field in zip(*result, strict=True)]
    return result[0]._make(fields) if hasattr(result[0], "_make") else tuple(fields)


def _stacked(arrays: list[Array], pad_value: int) -> Array:
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    if len(set(map(len, shapes))) > 1:
        raise OocoreError(
            f"One field of batch_fn's tuples has arrays with different numbers of axes: {sorted(shapes)}."
        )
    # An empty list would count as floats, and a type that cannot hold the padding is widened.
    types = {array.dtype for array in arrays if array.size}
    dtype = np.result_type(*types or [np.int64])
    if dtype.kind in "biu" and np.array(pad_value).astype(dtype) != pad_value:
        dtype = np.promote_types(dtype, np.min_scalar_type(-abs(pad_value) - 1))
    result = np.full((len(arrays), *np.max(list(shapes), axis=0)), pad_value, dtype)
    for row, array in zip(result, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return result
