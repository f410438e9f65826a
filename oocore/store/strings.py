"""Many strings in one buffer. Millions of ids would take longer as Python objects than their texts take to scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oocore_kernels.arrays import Array

TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Strings:
    data: Array
    """This is each string in UTF-8, followed by a NUL. A string may hold NULs too."""
    ends: Array
    """These are the offsets just after the NULs that follow the strings."""

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        data = np.frombuffer("\0".join([*strings, ""]).encode(), np.uint8)
        ends = np.flatnonzero(data == 0) + 1
        return cls(data, ends if len(ends) == len(strings) else np.cumsum([len(each.encode()) + 1 for each in strings]))

    @classmethod
    def joined(cls, parts: Sequence["Strings"]) -> Self:
        parts = [cls.of([]), *parts]
        stops = np.cumsum([len(part.data) for part in parts])
        ends = [part.ends + (stop - len(part.data)) for part, stop in zip(parts, stops, strict=True)]
        return cls(np.concatenate([part.data for part in parts]), np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, rows: slice) -> "Strings":
        start, stop, _ = rows.indices(len(self))
        low, high = (int(self.ends[row - 1]) if row else 0 for row in (start, stop))
        return Strings(self.data[low:high], self.ends[start:stop] - low)

    def tolist(self) -> list[str]:
        strings = str(self.data.data, "utf-8").split("\0")[:-1]
        if len(strings) == len(self):
            return strings
        return [str(self[row : row + 1].data[:-1].data, "utf-8") for row in range(len(self))]

    def as_chunk(self, rows: int) -> Array:
        """Zarr's `vlen-utf8` encoding: the count, then each string after its size. Empty strings fill the chunk."""
        count, sizes = len(self), np.diff(self.ends, prepend=0) - 1
        encoded = np.zeros(4 + len(self.data) - count + 4 * rows, np.uint8)
        heads = 4 + self.ends - sizes - 1 + 3 * np.arange(count)
        # Each NUL lands on the first byte of the next size, so that the data can be copied in one step.
        is_copied = np.ones(4 + len(self.data) + 3 * count, bool)
        is_copied[:5] = False
        for byte in range(1, 4):
            is_copied[heads + byte] = False
        encoded[: len(is_copied)][is_copied] = self.data[:-1]
        numbers = np.ndarray(len(encoded) - 3, "<u4", encoded, strides=(1,))
        numbers[0], numbers[heads] = rows, sizes
        return encoded
