"""The loader's sampled neighbourhoods, beside NumPy, and beside PyG and DGL if PYG_PYTHON and DGL_PYTHON name them."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator

import numpy as np

import oocore
from benchmarks import networks, samplers
from benchmarks.measuring import THREADS, heading, once, row, scratch

_SEEDS, _FEATURES = 100 * samplers.BATCH, 100


def run() -> Iterator[str]:
    with scratch() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* repeat", oocore.OocoreWarning)
        graph, rng = oocore.convert_edges(networks.edges(), folder / "graph"), np.random.default_rng(0)
        matrix, seeds = graph.to_scipy(), rng.permutation(len(graph))[:_SEEDS]
        rows = {"features": rng.random((len(graph), _FEATURES), np.float32), "labels": rng.integers(9, size=len(graph))}
        np.savez(
            folder / "data", indptr=matrix.indptr.astype(int), indices=matrix.indices.astype(int), seeds=seeds, **rows
        )
        options = {"fanout": samplers.FANOUT, "batch_size": samplers.BATCH, "shuffle": True, "subset": seeds, **rows}
        loader = oocore.Loader(graph, kind="neighbors", threads=THREADS, **options)

        def epoch() -> float:
            return np.mean([len(batch.features) for batch in loader])

        epoch()
        yield heading("Neighbourhoods", "peer", "workers", "peer s", "nodes", "oocore s", "nodes", "ratio")
        peers = {"NumPy": sys.executable, "PyG": os.environ.get("PYG_PYTHON"), "DGL": os.environ.get("DGL_PYTHON")}
        for name, python in peers.items():
            for workers in () if not python else (0,) if name == "NumPy" else (0, THREADS):
                command, before = [python, samplers.__file__, name, folder / "data.npz", str(workers)], once(epoch)
                printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
                (theirs, nodes), ours = json.loads(printed.splitlines()[-1]), (before.seconds + once(epoch).seconds) / 2
                figures = f"{theirs:.2f}", f"{nodes:,.0f}", f"{ours:.2f}", f"{before.result:,.0f}"
                yield row(name, workers, *figures, f"{theirs / ours:.1f}x")
