"""Feeding PyTorch, which is not a dependency of oocore: padded batches into a bag of embeddings."""

import tempfile

import numpy as np
import torch

import oocore

rng = np.random.default_rng(0)
torch.manual_seed(0)
labels, tastes = rng.integers(0, 4, 6000), rng.dirichlet(np.full(500, 2.0), 4)
documents = (rng.choice(500, rng.integers(30, 90), p=tastes[label]) for label in labels)


def tensors(batch):
    return torch.from_numpy(batch.tokens), torch.from_numpy(labels[batch.documents])


with tempfile.TemporaryDirectory() as folder:
    corpus = oocore.convert_documents(documents, f"{folder}/corpus.zarr")
    padding = corpus.n_words
    model = torch.nn.Sequential(torch.nn.EmbeddingBag(padding + 1, 16, padding_idx=padding), torch.nn.Linear(16, 4))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    common = {"pad_value": padding, "post_fn": tensors}
    loader = oocore.Loader(
        corpus, max_tokens=4096, group_by_length=True, shuffle=True, subset=range(5000), threads=1, **common
    )
    for _ in range(3):
        for tokens, classes in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(tokens), classes).backward()
            optimizer.step()
    [(tokens, classes)] = oocore.Loader(corpus, batch_size=1000, subset=range(5000, 6000), **common)

print(f"accuracy on unseen documents: {(model(tokens).argmax(1) == classes).float().mean():.3f}")
