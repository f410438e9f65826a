"""Node vectors from random walks, trained in NumPy on Loader's skip-gram pairs. They recover planted communities."""

import tempfile

import numpy as np
import scipy.sparse
from scipy.special import expit

import oocore

rng = np.random.default_rng(0)
community = np.arange(300) % 5
edges = np.triu(rng.random((300, 300)) < np.where(community[:, None] == community, 0.15, 0.008), 1)

with tempfile.TemporaryDirectory() as folder:
    graph = oocore.convert_edges(scipy.sparse.csr_array(edges), f"{folder}/graph.zarr")
    corpus = graph.walk(f"{folder}/walks.zarr", length=20)
    inputs, outputs = rng.normal(0, 0.1, (2, corpus.n_words, 16))
    for batch in oocore.Loader(corpus, kind="skipgram", batch_size=8, window=3, negative=3, shuffle=True, threads=1):
        targets = np.column_stack([batch.contexts, batch.negatives])
        centers, others = inputs[batch.centers], outputs[targets]
        steps = 0.05 * ((np.arange(4) == 0) - expit(np.einsum("pd,ptd->pt", centers, others)))
        np.add.at(inputs, batch.centers, np.einsum("pt,ptd->pd", steps, others))
        np.add.at(outputs, targets, steps[:, :, None] * centers[:, None])
    vectors = oocore.WordVectors(corpus.words, inputs)

same = [
    community[int(other)] == community[int(node)] for node in vectors for other, _ in vectors.most_similar(node, topn=5)
]
print(f"nearest nodes in the same community: {np.mean(same):.3f}")
