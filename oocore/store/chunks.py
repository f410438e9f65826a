"""A short way to the chunks of a local numeric array.

Zarr's own reads go through an event loop and hold the GIL for much of the time, so they stop at about 100 million
word ids a second however many threads ask. That would starve a GPU, or a host with many cores.
"""

from pathlib import Path
from typing import Any, NamedTuple, Self

import google_crc32c
import numpy as np
from numcodecs import blosc

from oocore_kernels.arrays import Array

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_KEYS = {"name": "default", "configuration": {"separator": "/"}}


class LocalChunks(NamedTuple):
    folder: Path
    shape: tuple[int, ...]  # of a chunk
    dtype: np.dtype[Any]
    compressed: bool

    @classmethod
    def of(cls, folder: str, array: Any) -> Self | None:
        """None unless the Zarr array is encoded as oocore writes them."""
        metadata = array.metadata.to_dict()
        first, *others = metadata["codecs"]
        names = [codec["name"] for codec in others]
        if first != _BYTES or metadata["chunk_key_encoding"] != _KEYS or names not in (["crc32c"], ["blosc", "crc32c"]):
            return None
        return cls(Path(folder), array.chunks, array.dtype, "blosc" in names)

    def read(self, start: int, stop: int) -> Array | None:
        """None at the least doubt. Zarr then has to read the rows, or to say what is wrong."""
        rows, values = self.shape[0], np.empty((stop - start, *self.shape[1:]), self.dtype)
        for first in range(start - start % rows, stop, rows):
            try:
                chunk = self._decoded(first // rows)
            except (OSError, RuntimeError, ValueError):
                return None
            low, high = max(first, start), min(first + rows, stop)
            values[low - start : high - start] = chunk[low - first : high - first]
        return values

    def _decoded(self, number: int) -> Array:
        stored = np.fromfile(self.folder.joinpath("c", str(number), *"0" * (len(self.shape) - 1)), np.uint8)
        data, checksum = stored[:-4], int.from_bytes(stored[-4:].data, "little")
        if not len(data) or google_crc32c.value(data) != checksum:
            raise ValueError("The checksum differs.")
        plain = blosc.decompress(data) if self.compressed else data
        return np.frombuffer(plain, self.dtype.newbyteorder("<")).reshape(self.shape)
