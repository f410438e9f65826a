"""Choosing the number of topics by held-out loss and coherence, on documents drawn from six planted topics."""

import numpy as np
import scipy.sparse

import oocore

rng = np.random.default_rng(0)
planted = rng.dirichlet(np.full(1000, 0.03), 6)
counts = scipy.sparse.csr_matrix(rng.multinomial(80, rng.dirichlet(np.full(6, 0.1), 2500) @ planted))
training, unseen = counts[:2000], counts[2000:]

scores = {}
print("topics  perplexity   NPMI  diversity")
for topics in (2, 4, 5, 6, 7, 9, 12):
    # A run can settle with two topics merged, so take the better of two seeds.
    runs = [
        oocore.LDA(topics=topics, alpha="learn", epochs=30, seed=seed).fit(training).evaluate(unseen) for seed in (1, 2)
    ]
    scores[topics] = score = min(runs, key=lambda run: run["perplexity"])
    print(f"{topics:>6}  {score['perplexity']:>10.1f}  {score['npmi']:.3f}  {score['diversity']:>9.2f}")

# Spare topics cost almost nothing, so perplexity flattens rather than turns. Among those on the flat, take the most
# coherent, and of equally coherent ones the smallest.
best = min(score["perplexity"] for score in scores.values())
flat = {topics: score["npmi"] for topics, score in scores.items() if score["perplexity"] < 1.02 * best}
print("chosen:", min(topics for topics, npmi in flat.items() if npmi > max(flat.values()) - 0.01))
