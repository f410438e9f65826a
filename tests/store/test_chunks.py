import random
from itertools import chain, combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest
import zarr

from oocore.store.arrays import StoredArray
from oocore.store.location import Location
from oocore.store.strings import TEXT, Strings
from oocore.store.writing import Draft


def random_strings(rng, count):
    return ["".join(rng.choices("ab\0é字😀\n", k=rng.choice([0, 0, 1, 3, 300]))) for _ in range(count)]


def written_in_pieces(folder, values, cuts, chunk):
    writer = Draft(folder / "store", (folder / "scratch").make_folder()).array("a", values.shape, values.dtype, chunk)
    pieces = [writer.write(start, values[start:stop]) for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    return writer.finish(pieces)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dtype", [TEXT, np.int32, np.int64, np.float32])
def test_chunks_written_directly_are_those_that_zarr_writes(tmp_path, dtype, seed):
    rng = random.Random(seed)
    rows = rng.randrange(1, 60)
    shape = (rows, 3) if seed % 2 else (rows,)
    values = np.array(random_strings(rng, rows), TEXT) if dtype == TEXT else np.arange(np.prod(shape), dtype=dtype)
    values = values if dtype == TEXT else values.reshape(shape)
    cuts = sorted(rng.choices(range(rows + 1), k=3))
    chunk = 56 if dtype == TEXT else 21
    on_disk, through_zarr = Location.of(tmp_path), Location.of(f"memory://{tmp_path.name}")
    description = written_in_pieces(on_disk, values, cuts, chunk)
    assert description == written_in_pieces(through_zarr, values, cuts, chunk)
    assert zarr.open_array(tmp_path / "store/a")[:].tolist() == values.tolist()
    assert StoredArray(through_zarr / "store", "a", description).read_whole().tolist() == values.tolist()
    for file in filter(Path.is_file, (tmp_path / "store").rglob("*")):
        assert file.read_bytes() == (through_zarr / file.relative_to(tmp_path).as_posix()).read()
    through_zarr.remove()


@pytest.mark.parametrize("seed", range(10))
def test_packed_strings_slice_and_join_like_lists(seed):
    rng = random.Random(seed)
    lists = [random_strings(rng, rng.randrange(5)) for _ in range(rng.randrange(4))]
    joined, expected = Strings.joined(list(map(Strings.of, lists))), list(chain(*lists))
    for start, stop in combinations_with_replacement(range(len(expected) + 2), 2):
        assert joined[start:stop].tolist() == expected[start:stop]
