import os
import signal

import numpy as np
import pytest

from oocore import ArrayTable, MatrixTable, OocoreError
from oocore.cluster.embedded import embedded_client


@pytest.fixture(params=["no cluster", "client", "processes"])
def where(request):
    return None if request.param == "no cluster" else request.getfixturevalue(request.param)


def test_adds_sum_by_row_from_zero_or_from_the_initial_value(where):
    with MatrixTable(5, 2, client=where) as matrix, ArrayTable(3, [1, 2, 3], client=where) as vector:
        delta = np.float32([[1, 2], [10, 20], [5, 5]])
        matrix.add(delta, [3, 3, 0])
        delta[:] = 0  # The add has its own copy.
        matrix.add(np.ones((5, 2)), sync=True)
        vector.add([0.5], [1])
        assert matrix.get([3, 0, 3]).tolist() == [[12, 23], [6, 6], [12, 23]]
        assert (vector.get().tolist(), vector.get().dtype, matrix.get([]).shape) == ([1, 2.5, 3], np.float32, (0, 2))
    with pytest.raises(OocoreError, match="closed"):
        matrix.get()


def test_wrong_shapes_ids_or_values_change_nothing(where):
    with MatrixTable(4, 2, 7, client=where) as table:
        ones = np.ones((2, 2))
        for delta, ids in [
            (ones, None),
            (ones, [0, 4]),
            (ones, [0, -1]),
            (ones, [0.0, 1.0]),
            (ones[0], [0]),
            (ones * np.nan, [0, 1]),
        ]:
            with pytest.raises(OocoreError):
                table.add(delta, ids)
        assert (table.get() == 7).all()


def test_concurrent_adds_from_tasks_lose_nothing_and_the_initial_value_counts_once(processes):
    def work(seed, table):
        for _ in range(50):
            table.add(np.ones((4, 3)), [0, 1, 1, 2 + seed], sync=seed % 2)
        return table.get([2 + seed])

    with MatrixTable(10, 3, np.full((10, 3), 0.5), client=processes) as table:
        seen = processes.gather(processes.map(work, range(8), table=table))
        assert (np.array(seen) == 50.5).all()
        assert table.get()[:, 0].tolist() == [400.5, 800.5] + [50.5] * 8
        processes.submit(lambda table: table.add(np.ones((10, 3))), table).result()
        assert table.get([9]).tolist() == [[51.5] * 3]


def test_a_saved_table_loads_on_other_workers(processes, client, tmp_path):
    values = np.random.default_rng(0).normal(size=(3000, 100)).astype(np.float32)
    with MatrixTable(*values.shape, values, client=processes) as table:
        table.save(tmp_path / "table")
    with MatrixTable.load(tmp_path / "table", client=client) as table:
        np.testing.assert_array_equal(table.get(), values)
    with pytest.raises(OocoreError, match="not a saved ArrayTable"):
        ArrayTable.load(tmp_path / "table")


def test_a_lost_shard_is_an_error_and_flush_raises_what_an_add_hit():
    with embedded_client(2, 1, 2**32, dashboard=False) as client:
        table = ArrayTable(10, 1, client=client)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        table.add(np.ones(10))
        for use in (table.flush, table.get, lambda: client.submit(ArrayTable.get, table).result()):
            with pytest.raises(OocoreError, match="lost"):
                use()
