"""An epoch of GraphSAGE's batches by other tools. As a program, it prints the seconds and the mean size of a batch.

It imports nothing of oocore, because PyG and DGL each need an environment of their own.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

FANOUT, BATCH = (25, 10), 1024


def by_numpy(data: dict, workers: int) -> Callable[[], Iterator[int]]:
    """It samples with replacement, which is easier to vectorise."""
    indptr, indices, rng = data["indptr"], data["indices"], np.random.default_rng(0)

    def epoch() -> Iterator[int]:
        for seeds in np.array_split(rng.permutation(data["seeds"]), len(data["seeds"]) // BATCH):
            places, nodes, edges = np.full(len(indptr), -1), [seeds], []
            places[seeds] = np.arange(known := len(seeds))
            for most in FANOUT:
                degrees = indptr[nodes[-1] + 1] - indptr[nodes[-1]]
                rows = np.repeat(np.arange(len(degrees)), np.minimum(degrees, most))
                found = indices[indptr[nodes[-1]][rows] + (rng.random(len(rows)) * degrees[rows]).astype(int)]
                (is_new := np.zeros(len(indptr), bool))[found] = True
                new = np.flatnonzero(is_new & (places < 0))
                places[new] = known + np.arange(len(new))
                edges.append([places[found], places[nodes[-1]][rows]])
                nodes, known = [*nodes, new], known + len(new)
            batch = np.hstack(edges), data["features"].take(np.concatenate(nodes), axis=0), data["labels"][seeds]
            yield len(batch[1])

    return epoch


def by_pyg(data: dict, workers: int) -> Callable[[], Iterable[int]]:
    import torch
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    tensors = {name: torch.from_numpy(values) for name, values in data.items()}
    rows = torch.repeat_interleave(torch.diff(tensors["indptr"]))
    graph = Data(x=tensors["features"], y=tensors["labels"], edge_index=torch.stack([tensors["indices"], rows]))
    options = {"batch_size": BATCH, "shuffle": True, "num_workers": workers, "persistent_workers": workers > 0}
    loader = NeighborLoader(graph, list(FANOUT), tensors["seeds"], is_sorted=True, **options)
    return lambda: (len(batch.x) for batch in loader)


def by_dgl(data: dict, workers: int) -> Callable[[], Iterable[int]]:
    """This is GraphBolt, DGL's newer pipeline."""
    import torch
    from dgl import graphbolt

    tensors = {name: torch.from_numpy(values) for name, values in data.items()}
    graph = graphbolt.fused_csc_sampling_graph(tensors["indptr"], tensors["indices"])
    features = graphbolt.BasicFeatureStore({("node", None, "x"): graphbolt.TorchBasedFeature(tensors["features"])})
    seeds = graphbolt.ItemSet((tensors["seeds"], tensors["labels"][tensors["seeds"]]), names=("seeds", "labels"))
    sampler = graphbolt.ItemSampler(seeds, BATCH, shuffle=True).sample_neighbor(graph, list(FANOUT[::-1]))
    loader = graphbolt.DataLoader(sampler.fetch_feature(features, ["x"]), num_workers=workers)
    return lambda: (len(batch.node_features["x"]) for batch in loader)


if __name__ == "__main__":
    tool, path, workers = sys.argv[1:]
    epoch = {"NumPy": by_numpy, "PyG": by_pyg, "DGL": by_dgl}[tool](dict(np.load(path)), int(workers))
    next(iter(epoch()))
    began, sizes = time.perf_counter(), list(epoch())
    print(json.dumps([time.perf_counter() - began, np.mean(sizes)]))
