"""A two-layer GraphSAGE in NumPy, on Loader's neighbourhoods. A node's own features say little about its class."""

import tempfile

import numpy as np
import scipy.sparse
from scipy.special import softmax

import oocore

rng = np.random.default_rng(0)
labels = rng.integers(4, size=4000)
features = (np.eye(4, 16)[labels] + rng.normal(0, 1, (4000, 16))).astype(np.float32)
ends = rng.integers(4000, size=(2, 120_000))
ends = ends[:, (labels[ends[0]] == labels[ends[1]]) | (rng.random(120_000) < 0.03)]
matrix = scipy.sparse.csr_array((np.ones(ends.shape[1], bool), ends), (4000, 4000))
first, second = rng.normal(0, 0.2, (32, 32)), rng.normal(0, 0.2, (64, 4))


def forward(batch):
    """Each layer joins a node's own values to the mean of its sampled neighbours'."""
    (neighbors, samplers), size = batch.edge_index, len(batch.nodes)
    mean = scipy.sparse.csr_array((1 / np.bincount(samplers)[samplers], (samplers, neighbors)), (size, size))
    inputs, seeds = np.hstack([batch.features, mean @ batch.features]), slice(batch.n_seeds)
    hidden = np.maximum(inputs @ first, 0)
    joined = np.hstack([hidden[seeds], mean[seeds] @ hidden])
    return softmax(joined @ second, axis=1), (mean[seeds], inputs, hidden, joined)


def gradients(batch):
    chances, (mean, inputs, hidden, joined) = forward(batch)
    errors = (chances - np.eye(4)[batch.labels]) / batch.n_seeds
    own, pooled = np.hsplit(errors @ second.T, 2)
    back = mean.T @ pooled
    back[: batch.n_seeds] += own
    return inputs.T @ (back * (hidden > 0)), joined.T @ errors


with tempfile.TemporaryDirectory() as folder:
    graph, is_known = oocore.convert_edges(matrix, f"{folder}/graph.zarr"), np.arange(4000) < 2000
    sampling = {"kind": "neighbors", "fanout": [10, 5], "features": features, "labels": labels, "batch_size": 64}
    training = oocore.Loader(graph, subset=is_known, shuffle=True, **sampling)
    for _ in range(6):
        for batch in training:
            for weights, gradient in zip((first, second), gradients(batch), strict=True):
                weights -= 0.3 * gradient
    testing = oocore.Loader(graph, subset=~is_known, **sampling)
    right = np.concatenate([forward(batch)[0].argmax(axis=1) == batch.labels for batch in testing])

print(f"accuracy from a node's own features: {np.mean(features[:, :4].argmax(axis=1) == labels):.3f}")
print(f"accuracy of GraphSAGE on held-out nodes: {right.mean():.3f}")
