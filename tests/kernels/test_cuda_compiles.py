"""The CUDA kernels compile without a GPU, for the argument types that the host code launches them with."""

from types import SimpleNamespace

import numpy as np
import pytest

from oocore_kernels import lda, word2vec
from oocore_kernels.arrays import table
from oocore_kernels.cpu.topics import topic_tables
from oocore_kernels.cuda import lda as cuda_lda
from oocore_kernels.cuda import word2vec as cuda_word2vec
from oocore_kernels.cuda.runtime import cuda
from tests.kernels.test_word2vec import MODES, problem


@pytest.fixture(params=[(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def check_compiles(request, monkeypatch):
    from numba.cuda import dispatcher
    from numba.cuda.typing.typeof import typeof

    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=request.param))

    def check(kernel, arguments):
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=request.param, fastmath=True)
        assert ".target sm_{}{}".format(*request.param) in ptx
        assert "shfl.sync" in ptx
        # Only the two final sums are in float64.
        operations = {line.split()[0].split(".")[0] for line in ptx.splitlines() if ".f64" in line}
        assert operations <= {"", "mov", "cvt", "atom", "red"}
        assert ".local" not in ptx, "an array is in memory rather than in registers"

    return check


@pytest.mark.parametrize("mode", ["skipgram-shared", "skipgram-tree", "cbow-mean-shared", "cbow-mean-tree"])
def test_word2vec_compiles(check_compiles, mode):
    arguments = cuda_word2vec.arguments(*problem(100, [5]), np.zeros(2), np.asarray)
    check_compiles(cuda_word2vec.kernel_for(word2vec.Settings(100, 5, 5, *MODES[mode])), arguments)


@pytest.mark.parametrize("variational", [False, True])
def test_lda_compiles(check_compiles, variational):
    topics, ones = topic_tables(table(3, 50), np.ones(50), 0.1, variational), np.ones(1, np.float32)
    bags, outputs = lda.Bags(np.arange(2), np.zeros(1, np.int32), ones, ones), (table(1, 50), table(3, 50), np.zeros(2))
    arguments = cuda_lda.arguments(topics, lda.Settings(50, variational, 10, 0.0, False), bags, outputs, np.asarray)
    check_compiles(cuda_lda.kernel_for(50, variational), arguments)
