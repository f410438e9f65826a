"""Arrays set aside in plain files, which one step of a job writes and a later step reads."""

import json

import numpy as np
from numpy.typing import DTypeLike

from oocore.errors import OocoreError
from oocore.store.location import Location
from oocore_kernels.arrays import Array

TEXT = np.dtypes.StringDType()


def put_strings(file: Location, strings: list[str]) -> None:
    file.write(json.dumps(strings).encode())


def put(file: Location, values: Array) -> None:
    if values.dtype == TEXT:
        put_strings(file, values.tolist())
    else:
        file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def get(file: Location, dtype: DTypeLike, start: int = 0, stop: int | None = None) -> Array:
    """A range of the values, flat and writable."""
    if np.dtype(dtype) == TEXT:
        return np.array(json.loads(file.read())[start:stop], TEXT)
    size = np.dtype(dtype).itemsize
    if file.local:
        with file.access():
            values = np.fromfile(file.url, dtype, -1 if stop is None else stop - start, offset=start * size)
    else:
        data = file.read()[start * size :] if stop is None else file.read(start * size, stop * size)
        values = np.frombuffer(data, dtype).copy()
    if stop is not None and len(values) != stop - start:
        raise OocoreError(f"{file} was cut short while oocore was using it.")
    return values
