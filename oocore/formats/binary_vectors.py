"""word2vec's binary format: after the header, each key, a space and the key's float32 values."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from oocore.errors import OocoreError, excerpt
from oocore.formats.sources import Source
from oocore.formats.streams import plain_chunks
from oocore.formats.text import MOST_WORD_BYTES
from oocore_kernels.arrays import Array

_MOST_KEY_BYTES = 2**10
"""The further words of a key with spaces must lie within this many bytes."""
_FURTHER_WORD = re.compile(rb"[^\0-\x20\x7f]* ")
_SMALLEST, _LARGEST, _ABSURD = 1e-12, 1e6, 1e18
"""Learned values lie between the first two. Bytes that are read from the wrong place seldom do."""


def binary_entries(source: Source, at: int, count: int, dim: int) -> Iterator[tuple[bytes, Array]]:
    chunks, data, is_all_read = plain_chunks(source), b"", False
    for number in range(count):
        while (space := data.find(b" ", at)) < 0 or space + 4 * dim + _MOST_KEY_BYTES > len(data):
            if is_all_read or (space < 0 and len(data) - at > MOST_WORD_BYTES):
                break
            is_all_read = (more := next(chunks, None)) is None
            data, at = data[at:] + (more or b""), max(at - len(data), 0)
        if space < 0 or space + 1 + 4 * dim > len(data):
            raise OocoreError(f"{source.name} is cut off or damaged: it has {number:,} of its {count:,} vectors.")
        start = _vector_start(data, space + 1, dim)
        # The original tool ends each record with a line feed, and gensim does not.
        yield data[at : start - 1].lstrip(b"\n"), np.frombuffer(data, "<f4", dim, start)
        at = start + 4 * dim
    if any(rest.strip() for rest in chain([data[at:]] if count else [], chunks)):
        raise OocoreError(f"{source.name} has more than the {count:,} vectors of {dim} that its header promises.")


def _vector_start(data: bytes, start: int, dim: int) -> int:
    """gensim writes a key with spaces as it is. Its further words show as values that no training would give."""
    at = start
    while (word := _FURTHER_WORD.match(data, at, start + _MOST_KEY_BYTES)) and not _is_plausible(data, at, dim):
        at = word.end()
    return at if at == start or _is_plausible(data, at, dim) else start


def _is_plausible(data: bytes, start: int, dim: int) -> bool:
    if start + 4 * dim > len(data):
        return False
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.frombuffer(data, "<f4", dim, start))
        return bool(((sizes == 0) | ((sizes > _SMALLEST) & (sizes < _LARGEST))).all())


def check_aligned(source: Source, keys: list[str], vectors: Array) -> None:
    if len(vectors) and len(bad := np.flatnonzero(np.maximum(vectors.max(axis=1), -vectors.min(axis=1)) > _ABSURD)):
        fault = f"the vector of {excerpt(keys[bad[0]])} has a value beyond {_ABSURD:g}"
        raise OocoreError(f"{source.name} is damaged, or a key in it has white space: {fault}.")
