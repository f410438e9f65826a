"""A text classifier trained by several Dask workers at once, with Loader, MatrixTable and clipping.

Its documents are generated: each of four classes favours its own words a little. It reaches an accuracy above 0.9.
"""

import tempfile

import numpy as np
import scipy.sparse
from distributed import Client

import oocore

CLASSES, WORKERS = 4, 2


def features(batch, rng):
    """A batch's own words, and its counts of those, so that only their rows of the table travel."""
    words, columns = np.unique(batch.indices, return_inverse=True)
    return words, scipy.sparse.csr_array((batch.data, columns, batch.indptr)), batch.documents


def train(rank, corpus, labels, documents, weights):
    loader = oocore.Loader(
        corpus, kind="csr", batch_size=64, shuffle=True, subset=documents, shard=(rank, WORKERS), batch_fn=features
    )
    for _ in range(3):
        for words, counts, numbers in loader:
            scores = counts @ weights.get(words)
            errors = np.exp(scores - scores.max(axis=1, keepdims=True))
            errors /= errors.sum(axis=1, keepdims=True)
            errors[np.arange(len(numbers)), labels[numbers]] -= 1
            weights.add(-0.3 * oocore.clip_gradients(counts.T @ errors / len(numbers), 1.0), words)
    weights.flush()


def main():
    rng = np.random.default_rng(0)
    labels, tastes = rng.integers(0, CLASSES, 6000), rng.dirichlet(np.full(500, 3.0), CLASSES)
    documents = (rng.choice(500, 60, p=tastes[label]) for label in labels)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(n_workers=WORKERS, threads_per_worker=1, **loopback) as client:
        corpus = oocore.convert_documents(documents, f"{folder}/corpus.zarr")
        with oocore.MatrixTable(corpus.n_words, CLASSES) as weights:
            client.gather([client.submit(train, rank, corpus, labels, range(5000), weights) for rank in range(WORKERS)])
            predicted = (corpus.to_scipy()[5000:] @ weights.get()).argmax(axis=1)
    print(f"accuracy on unseen documents: {(predicted == labels[5000:]).mean():.3f}")


if __name__ == "__main__":
    main()
