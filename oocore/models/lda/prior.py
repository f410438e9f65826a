"""Learning an asymmetric prior on documents' topics, from sums that add up across partitions and workers."""

import numpy as np
from scipy.special import digamma, polygamma

from oocore_kernels.arrays import Array

_LEAST, _MOST = 1e-6, 1e3


def evidence(gamma: Array, alpha: Array, variational: bool) -> Array:
    """A sum for each topic and then their denominator, from the weights of documents that have tokens."""
    gamma = gamma.astype(np.float64)
    totals = gamma.sum(axis=1)
    if variational:
        return np.append(digamma(gamma).sum(axis=0) - digamma(totals).sum(), len(gamma))
    # Minka's fixed point needs whole counts, and with expected ones it grows without end. So a count is taken as
    # Poisson: zero, or else its mean given that it is not.
    counts = np.maximum(gamma - alpha, 1e-12)
    present = -np.expm1(-counts)
    gains = present * (digamma(counts / present + alpha) - digamma(alpha))
    return np.append(gains.sum(axis=0), (digamma(totals) - digamma(alpha.sum())).sum())


def improved(alpha: Array, sums: Array, variational: bool) -> Array:
    if not sums[-1] > 0:
        return alpha
    means = sums[:-1] / sums[-1]
    return np.clip(_newton(alpha, means) if variational else alpha * means, _LEAST, _MOST)


def _newton(alpha: Array, mean_logs: Array) -> Array:
    """The Dirichlet with these mean logarithms. Its Hessian is diagonal plus a constant, so a step is cheap."""
    for _ in range(50):
        gradient, diagonal = digamma(alpha.sum()) - digamma(alpha) + mean_logs, -polygamma(1, alpha)
        shared = (gradient / diagonal).sum() / (1 / polygamma(1, alpha.sum()) + (1 / diagonal).sum())
        step = (gradient - shared) / diagonal / alpha
        alpha = alpha * (1 - step / max(1, 2 * step.max()))  # Shortened so that no value falls by more than half.
        if np.abs(step).max() < 1e-6:
            break
    return alpha
