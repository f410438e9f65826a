"""Placing points on a plane."""

import numpy as np

from oocore_kernels.arrays import Array

_STEPS = 400


def neighbour_map(points: Array, neighbours: float) -> Array:
    """Two coordinates for each row, with near rows kept near: t-SNE, exactly, for a few hundred rows.

    For more, it stops at the principal components that it starts from.
    """
    products = (points @ points.T).astype(np.float64)
    products += products.mean() - products.mean(axis=0) - products.mean(axis=1, keepdims=True)
    strengths, axes = np.linalg.eigh(products)
    places = np.zeros((len(points), 2))
    places[:, : len(points)] = (axes * np.sqrt(np.maximum(strengths, 0)))[:, :-3:-1]
    if not 5 <= len(points) <= 1000:
        return places
    distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
    wanted = _affinities(distances, min(neighbours, len(points) / 3)).astype(np.float32)
    places, speed = (places * 1e-2 / (places.std() or 1)).astype(np.float32), np.zeros(places.shape, np.float32)
    for step in range(_STEPS):
        squares = (places**2).sum(axis=1)
        closeness = 1 / (1 + squares + squares[:, None] - 2 * places @ places.T)
        np.fill_diagonal(closeness, 0)
        pull = (wanted * (4 if step < _STEPS // 4 else 1) - closeness / closeness.sum()) * closeness
        speed = 0.8 * speed + len(points) / 4 * (pull @ places - pull.sum(axis=1)[:, None] * places)
        places += speed
    return places


def _affinities(distances: Array, neighbours: float) -> Array:
    """Each row's kernel is narrowed, by bisection, until it covers about this many others."""
    others = ~np.eye(len(distances), dtype=bool)
    gaps = (distances - np.where(others, distances, np.inf).min(axis=1, keepdims=True)) * others
    sharpness = np.zeros((len(gaps), 1))
    for change in 8 / 2 ** np.arange(16):
        weights = np.exp(-gaps * np.exp(sharpness)) * others
        weights /= weights.sum(axis=1, keepdims=True)
        entropy = -(weights * np.log(weights + 1e-30)).sum(axis=1, keepdims=True)
        sharpness += np.where(entropy > np.log(neighbours), change, -change)
    return np.asarray((weights + weights.T) / (2 * len(gaps)))
