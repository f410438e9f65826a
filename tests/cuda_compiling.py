"""Compiling the CUDA kernels without a GPU, for the very arguments that the host code launches them with."""

import re
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from oocore_kernels import lda, word2vec
from oocore_kernels.arrays import table
from oocore_kernels.cuda import lda as cuda_lda
from oocore_kernels.cuda import topics as cuda_topics
from oocore_kernels.cuda import word2vec as cuda_word2vec
from oocore_kernels.cuda.runtime import cuda
from tests.kernel_checks import MODES, word2vec_problem

KERNELS = ["skipgram-shared", "skipgram-tree", "cbow-mean-shared", "cbow-mean-tree", "lda-em", "lda-vb"]


class Compiled(NamedTuple):
    ptx: str
    registers: int
    spilled: int
    shared: int


class _Recorder:
    """Stands in for a kernel, and for the feeder that would launch it."""

    def __init__(self, kernel, launches):
        self.kernel, self.launches = kernel, launches

    def __getitem__(self, configuration):
        return lambda *arguments: self.launches.append((self.kernel, arguments))

    def run(self, launches):
        for launch in launches:
            launch.start(launch.inputs + launch.outputs, None)
            yield launch.outputs


def launches_of(name):
    """Runs the host code at default sizes, with host arrays for device ones. Returns (kernel, arguments) pairs."""
    module, launches = cuda_lda if name.startswith("lda") else cuda_word2vec, []
    real = module.kernel_for
    stand_ins = {
        "kernel_for": lambda *settings: _Recorder(real(*settings), launches),
        "Feeder": lambda: _Recorder(None, launches),
    } | ({} if module is cuda_lda else {"multiprocessors": lambda: 1})
    with patch.multiple(module, **stand_ins), patch.object(cuda, "to_device", np.asarray):
        if module is cuda_word2vec:
            model, batch = word2vec_problem(100, [5])
            list(module.Trainer(model, word2vec.Settings(100, 5, 5, *MODES[name]), 1).train([batch]))
            return launches
        return _lda_launches(name == "lda-vb", launches)


class _OnHost(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


def _lda_launches(variational, launches):
    """The pass comes first, and then the update's kernels."""
    names, others = ["widen", "blend", "extrapolate", "add_columns", "fill_means", "fill_weights"], []
    stand_ins = {name: _Recorder(getattr(cuda_topics, name), others) for name in names}
    with (
        patch.multiple(cuda_topics, multiprocessors=lambda: 1, **stand_ins),
        patch.multiple(cuda, device_array=np.zeros, synchronize=lambda: None, to_device=lambda a: a.view(_OnHost)),
    ):
        model = cuda_topics.Model(lda.State(table(3, 50), table(3, 50), np.zeros((3, 64))), 0.1, variational)
        model.prepare(np.ones(50), look_ahead=not variational)
        ones, kernel = np.ones(1, np.float32), cuda_lda.Pass(model, lda.Settings(50, variational, 10, 0.0, False), True)
        list(kernel.infer([(lda.Bags(np.arange(2), np.zeros(1, np.int32), ones, ones), table(1, 50))]))
        model.update(0.5)
    return [
        (kernel, [np.asarray(value) if isinstance(value, _OnHost) else value for value in arguments])
        for kernel, arguments in launches + others
    ]


def compiled(kernel, arguments, capability):
    from cuda.bindings import nvjitlink
    from numba.cuda import dispatcher
    from numba.cuda.typing.typeof import typeof

    with patch.object(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=capability, fastmath=True)
    options = ["-arch=sm_{}{}".format(*capability), "-verbose", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel")
        nvjitlink.complete(linker)
        nvjitlink.get_info_log(linker, log := bytearray(nvjitlink.get_info_log_size(linker)))
    finally:
        nvjitlink.destroy(linker)
    registers, spilled = (
        max(map(int, re.findall(pattern, log))) for pattern in (rb"(\d+) registers", rb"(\d+) bytes spill")
    )
    return Compiled(ptx, registers, spilled, max(map(int, re.findall(rb"(\d+) bytes smem", log)), default=0))
