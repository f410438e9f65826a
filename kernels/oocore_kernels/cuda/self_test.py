"""A tiny partition on the card, against the CPU's answer."""

import numpy as np

from oocore_kernels.arrays import as_table
from oocore_kernels.cpu import word2vec as on_cpu
from oocore_kernels.cuda import runtime
from oocore_kernels.cuda import word2vec as on_gpu
from oocore_kernels.word2vec import Batch, Model, Settings, alias_table, keep_thresholds


def problem() -> str | None:
    """Why the kernels cannot be trusted here, if they cannot."""
    if reason := runtime.problem():
        return reason
    settings, counts, results = Settings(8, 2, 2, False, True, False, True), np.arange(1.0, 7.0), []
    batch = Batch(np.arange(6, dtype=np.int32), np.array([0, 6]), 0, np.uint64(1), np.uint64(2), 0.1, 0.1)
    for trainer_type in (on_cpu.Trainer, on_gpu.Trainer):
        inputs, outputs = map(as_table, np.random.default_rng(0).normal(0, 0.5, (2, 6, 8)))
        tree = np.zeros(1, np.int64), np.zeros(0, np.int32)
        trainer = trainer_type(
            Model(inputs, outputs, keep_thresholds(counts, 0), alias_table(counts), *tree, counts), settings, 1
        )
        [sums] = trainer.train([batch])
        trainer.synchronize()
        results.append(np.concatenate([sums, inputs.ravel(), outputs.ravel()]))
    if not np.allclose(results[0], results[1], rtol=1e-3, atol=1e-4):
        return "the card's answer to a test differs from the CPU's. Update the driver and numba-cuda"
    return None
