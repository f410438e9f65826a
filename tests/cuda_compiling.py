"""Compiling the CUDA kernels without a GPU, for the very arguments that the host code launches them with."""

import re
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from oocore_kernels import lda, word2vec
from oocore_kernels.arrays import table
from oocore_kernels.cpu.topics import topic_tables
from oocore_kernels.cuda import lda as cuda_lda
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
        "multiprocessors": lambda: 1,
    }
    with patch.multiple(module, **stand_ins), patch.object(cuda, "to_device", np.asarray):
        if module is cuda_word2vec:
            model, batch = word2vec_problem(100, [5])
            list(module.Trainer(model, word2vec.Settings(100, 5, 5, *MODES[name]), 1).train([batch]))
            return launches
        settings, ones = lda.Settings(50, name == "lda-vb", 10, 0.0, False), np.ones(1, np.float32)
        with patch.object(module, "widen", _Recorder(module.widen, launches)):
            kernel = module.Pass(topic_tables(table(3, 50), np.ones(50), 0.1, settings.variational), settings, True)
            list(kernel.infer([(lda.Bags(np.arange(2), np.zeros(1, np.int32), ones, ones), table(1, 50))]))
        return launches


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
